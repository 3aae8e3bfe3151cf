"""A table as the fields of a `Recording`."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from tnt_gym.model.logs.cells import Cells
from tnt_gym.model.logs.episodes import find_episodes
from tnt_gym.model.logs.layout import folded
from tnt_gym.model.logs.legend import Column, Legend
from tnt_gym.model.logs.sheets import Key, Sheet, open_sheet
from tnt_gym.model.logs.values import Values, in_space, inferred
from tnt_gym.model.steps import MAX_REWARD

_SINGLE = ("reward", "terminated", "episode")


def read_table(
    source: Any,
    asked: dict[str, Any],
    observation_space: Space[Any] | None,
    action_space: Space[Any] | None,
    known: Legend | None,
    decimal: str | None,
) -> dict[str, Any]:
    """Return the fields. `asked` has the columns by role, and a `known` legend supplies those left out."""
    keys = {role: _listed(given) for role, given in asked.items()}
    if known is not None:
        keys["observations"] = keys["observations"] or [column.name for column in known.observations]
        keys["action"] = keys["action"] or [column.name for column in known.actions]
    sheet = open_sheet(source, [key for each in keys.values() for key in each], decimal)
    places = _positions(sheet, keys, known, not _listed(asked["observations"]))
    observed, acting = places["observations"], places["action"]
    as_text = {*places["symbols"], *places["episode"]}
    known_observed = known_acting = list[Column]()
    if known is not None:
        known_observed, known_acting = (
            _paired(sheet, observed, known.observations),
            _paired(sheet, acting, known.actions),
        )
        pairs = (*zip(observed, known_observed, strict=False), *zip(acting, known_acting, strict=False))
        as_text |= {place for place, column in pairs if column.symbols}
    read = sheet.read({place for each in places.values() for place in each}, as_text, observed)
    cells = {place: Cells(sheet, place, series) for place, series in read.items()}
    if not len(cells[observed[0]]):
        raise ValueError(f"{sheet.name} has no rows")

    def values(own: list[int], space: Space[Any] | None, columns: Sequence[Column], role: str) -> Values:
        if space is None:
            return inferred([cells[n] for n in own], [n in places["symbols"] for n in own], role == "action")
        return in_space([cells[n] for n in own], space, columns, role)

    observations = values(observed, observation_space, known_observed, "observation")
    actions = values(acting, action_space, known_acting, "action") if acting else None
    single = {role: cells[places[role][0]] for role in _SINGLE if places[role]}
    names = {role: each.name for role, each in single.items()}
    return {
        **_steps(observations, actions, **single),
        "observation_space": observations.space,
        "action_space": actions.space if actions else action_space,
        "legend": Legend(observations.columns, actions.columns if actions else (), **names),
    }


def _steps(
    observations: Values,
    actions: Values | None,
    reward: Cells | None = None,
    terminated: Cells | None = None,
    episode: Cells | None = None,
) -> dict[str, Any]:
    rewards = None if reward is None else reward.numbers(MAX_REWARD)
    acted = np.ones(len(observations.table), bool)
    if actions is not None:
        acted = actions.complete
    elif rewards is not None:
        acted = ~np.isnan(rewards)
    rows, starts, ended = find_episodes(
        None if episode is None else episode.codes(),
        None if terminated is None else terminated.flags(),
        acted,
        rewards is not None,
    )
    last, acted = np.roll(starts, -1), acted[rows]
    if reward is not None and rewards is not None:
        rewards = rewards[rows]
        if len(late := np.flatnonzero(last & ~starts & ~acted & (np.abs(rewards) > 0))):
            reward.refuse(rows[late[0]], "but the row has no action. A reward belongs in the row of its action")
        if np.isnan(rewards).mean() > 0.5 and rewards.all():
            advice = "they count as unknown, so write 0 where there was none"
            warnings.warn(f"most rewards in column {reward.name!r} are empty: {advice}", stacklevel=1)
        rewards[last & ~acted] = 0.0
    if actions is None:
        acted |= ~last if ended is None else ~last | ended
    elif terminated is not None and len(late := np.flatnonzero(ended & ~acted & ~starts)):
        terminated.refuse(rows[late[0]], "but the row has no action. An ending belongs in the row of its action")
    return {
        "observations": observations.batch(rows, fill=False),
        "actions": None if actions is None else actions.batch(rows, fill=True),
        "episode_starts": starts,
        "rewards": rewards,
        "terminated": ended,
        "acted": acted,
        "rows": rows,
    }


def _listed(keys: Any) -> list[Key]:
    return [] if keys is None else list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]


def _positions(sheet: Sheet, keys: dict[str, list[Key]], known: Legend | None, as_before: bool) -> dict[str, list[int]]:
    """A known role that went by position applies only if the observations lie `as_before`."""
    places = {role: [sheet.position(key) for key in each] for role, each in keys.items()}
    places["observations"] += [n for n in places["symbols"] if n not in places["observations"] + places["action"]]
    if not places["observations"]:
        raise ValueError(f"name the columns of the observations. {sheet.name} has: {', '.join(sheet.names[:40])}")
    for role, each in places.items():
        if role in _SINGLE and len(each) > 1:
            raise ValueError(f"{role} takes one column, not {len(each)}")
        if twice := [n for n in each if each.count(n) > 1]:
            raise ValueError(f"column {sheet.names[twice[0]]!r} is named twice in {role}")
    for role in _SINGLE:
        name = getattr(known, role, None)
        if name and not places[role] and (as_before if name.isdecimal() else sheet.matches(name)):
            places[role] = [sheet.position(name)]
    return places


def _paired(sheet: Sheet, places: Sequence[int], known: Sequence[Column]) -> list[Column]:
    """Return the known column that each stands for: the one of its name, or else the next that no name claims."""
    names = [folded(sheet.names[place]) for place in places]
    by_name = {folded(column.name): column for column in known if not column.name.isdecimal()}
    if len(places) != len(known) or len(set(names)) < len(names):
        return list(known)
    others = (column for column in known if column not in map(by_name.get, names))
    return [by_name.get(name) or next(others) for name in names]
