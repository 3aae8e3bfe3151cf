"""Experience as arrays, in the forms in which users hold it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from tnt_gym.arrays import BoolArray, IntArray
from tnt_gym.encoding.actions import MAX_CODES
from tnt_gym.encoding.containers import nan_where_masked, unlabelled, unmasked
from tnt_gym.model.logs.datasets import read_dataset
from tnt_gym.model.logs.legend import Legend

_PER_ACTION = ("actions", "rewards", "terminated")
_FIELDS = ("observations", "episode_starts", "acted", *_PER_ACTION)
Columns = str | int | Sequence[str | int] | None


class Walk(NamedTuple):
    """Random steps in a known world, with one entry a step in each field. `model.fit(*walk[:3])` learns from them."""

    observations: NDArray[Any]
    actions: IntArray
    """`actions[t]` follows `observations[t]`. It has no effect at the end of an episode."""
    episode_starts: BoolArray
    states: IntArray


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """Steps as arrays. All but `observations` are optional.

    `actions[t]`, `rewards[t]` and `terminated[t]` follow `observations[t]`. Each may leave out its entry for the last
    observation of the recording, or of every episode. `episode_starts[t]` is true where `observations[t]` came from a
    reset. The model that is given a recording checks it.

    Attributes:
        acted: If given, whether the action after each observation is known. Where it is not, the next step is taken
            as unlinked. Where it is, the reward of an episode's last step counts even if that is no ending. A
            reward may then be NaN, for one that is unknown.
        rows: From a table: the row of data of each step, counted from 0. They are in order unless episodes interleave.
        legend: From a table: its columns, and the text of their symbols.
    """

    observations: Any
    actions: Any = None
    episode_starts: Any = None
    rewards: Any = None
    terminated: Any = None
    observation_space: Space[Any] | None = field(default=None, kw_only=True)
    action_space: Space[Any] | None = field(default=None, kw_only=True)
    acted: Any = field(default=None, kw_only=True)
    rows: IntArray | None = field(default=None, kw_only=True)
    legend: Legend | None = field(default=None, kw_only=True)

    @classmethod
    def from_table(
        cls,
        table: Any,
        observations: Columns = None,
        action: Columns = None,
        reward: str | int | None = None,
        episode: str | int | None = None,
        *,
        symbols: Columns = None,
        terminated: str | int | None = None,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
        model: Any = None,
        decimal: str | None = None,
    ) -> Self:
        """Read a CSV, TSV or Parquet file, or a pandas `DataFrame`, with a row for each step.

        Columns go by name, in any letter case, or by position from 0. An empty cell is missing. The action, reward and
        ending of a row follow its observation.

        Args:
            symbols: Columns of numbers that stand for symbols. Text and whole-number actions always do.
            observation_space, action_space: Spaces for the columns to fill, in place of inferred ones.
            model: A model whose spaces, columns and symbols apply.
            decimal: "." or ",", for a file whose numbers could be read either way.
        """
        from tnt_gym.model.logs.table import read_table  # pandas is slow to import

        if model is not None:
            if observation_space is not None or action_space is not None:
                raise ValueError("a model brings its own spaces: pass it or them")
            observation_space, action_space = model.observation_space, model.action_space
        asked = {"observations": observations, "symbols": symbols, "action": action}
        asked |= {"reward": reward, "terminated": terminated, "episode": episode}
        return cls(**read_table(table, asked, observation_space, action_space, getattr(model, "legend", None), decimal))

    @classmethod
    def from_minari(cls, dataset: Any | str | PathLike[str]) -> Self:
        """Read a Minari dataset, given it, its folder or its id. Each episode ends with its final observation."""
        return cls(**read_dataset(dataset))

    @classmethod
    def from_episodes(cls, episodes: Iterable[Any]) -> Self:
        """Join episodes of any lengths, and infer the spaces: a `Discrete` for whole numbers, or else a `Box`.

        An episode is an array of observations, a tuple (observations, actions, rewards, terminated) that may stop
        early, a dict with such keys, or a `Recording`, whose spaces are kept.
        """
        episodes = list(episodes)
        parts = [_columns(episode, f"episode {n}") for n, episode in enumerate(episodes)]
        if not parts:
            raise ValueError("there are no episodes")
        if any("acted" in part for part in parts):
            parts = [{"acted": np.roll(~part["episode_starts"], -1)} | part for part in parts]
        if odd := [n for n, part in enumerate(parts) if part.keys() != parts[0].keys()]:
            raise ValueError(f"episode {odd[0]} has {sorted(parts[odd[0]])}, but episode 0 has {sorted(parts[0])}")
        joined: dict[str, Any] = {name: _join(name, [part[name] for part in parts]) for name in parts[0]}
        inferred = {"observation_space": _space_of(joined["observations"])}
        if "actions" in joined:
            inferred["action_space"] = _action_space_of(joined["actions"])
        kept: dict[str, Any] = {name: _own_space(episodes, name, space) for name, space in inferred.items()}
        legends = [legend for episode in episodes if (legend := getattr(episode, "legend", None))]
        for legend in legends[1:]:
            legends[0].check_agrees(legend, "the first episode's table: read them as one table")
        return cls(**joined, **kept, legend=legends[0] if legends else None)


def _columns(episode: Any, name: str) -> dict[str, NDArray[Any]]:
    """Return an episode's arrays, each with an entry for every observation."""
    if isinstance(episode, Recording):
        episode = {key: getattr(episode, key) for key in _FIELDS}
    elif isinstance(episode, Walk):
        episode = dict(zip(Walk._fields[:3], episode, strict=False))
    elif isinstance(episode, tuple) and 0 < len(episode) <= 4:
        if len(episode) > 2 and np.asarray(episode[2]).dtype == bool:  # such as the episode starts of `walk[:3]`
            raise ValueError(f"the third part of {name} must be its rewards, but holds flags: name the parts in a dict")
        episode = dict(zip(("observations", *_PER_ACTION), episode, strict=False))
    elif not isinstance(episode, Mapping):
        episode = {"observations": episode}
    if "observations" not in episode or episode.keys() - {*_FIELDS}:
        raise ValueError(f"{name} must have observations, and may have {', '.join(_PER_ACTION)}; not {list(episode)}")
    columns = {key: _numbers(f"the {key} of {name}", values) for key, values in episode.items() if values is not None}
    length = len(columns["observations"])
    if not length:
        raise ValueError(f"{name} is empty")
    for key, values in columns.items():
        if key in _PER_ACTION and len(values) == length - 1:  # any valid entry will do where the episode is over
            last = values[-1:] if key == "actions" and len(values) else np.zeros((1, *values.shape[1:]), values.dtype)
            columns[key] = np.concatenate((values, last)) if len(values) or values.ndim > 1 else np.zeros(1, bool)
        elif len(values) != length:
            raise ValueError(f"{name} has {length} observations, and {len(values)} {key}")
    columns["episode_starts"] = np.append(True, columns.get("episode_starts", np.zeros(length, bool))[1:])
    return columns


def _numbers(name: str, values: Any) -> NDArray[Any]:
    try:
        values = unlabelled(values)
        array = np.asarray(nan_where_masked(values, 4) if "observations" in name else unmasked(name, values, 4))
    except ValueError as error:
        raise ValueError(f"{name} do not form an array: {error}") from error
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise ValueError(f"{name} must be an array of numbers. For other spaces, give the model a list of episodes")
    return array


def _join(name: str, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(shapes := {array.shape[1:] for array in arrays}) > 1:
        raise ValueError(f"the {name} of the episodes differ in shape: {sorted(shapes)}")
    return np.concatenate(arrays)


def _own_space(episodes: Sequence[Any], name: str, inferred: Space[Any]) -> Space[Any]:
    """Return the space that the episodes carry, if they do."""
    own = [space for episode in episodes if (space := getattr(episode, name, None)) is not None]
    if any(space != own[0] for space in own):
        raise ValueError(f"the episodes differ in their {name}: pass their arrays to have one inferred")
    return own[0] if own else inferred


def _space_of(values: NDArray[Any]) -> Space[Any]:
    if values.dtype.kind == "f" or values.ndim > 1:
        return spaces.Box(-np.inf, np.inf, values.shape[1:] or (1,), np.float64)
    first = min(int(values.min()), 0)
    return spaces.Discrete(int(values.max()) - first + 1, start=first)


def _action_space_of(actions: NDArray[Any]) -> Space[Any]:
    """A `Box` gets the bounds of the data, since its codebook is laid between them."""
    if actions.dtype.kind != "f" and actions.ndim == 1:
        return _space_of(actions)
    columns = np.nan_to_num(actions.reshape(len(actions), *actions.shape[1:] or (1,)).astype(np.float64))
    whole = (np.abs(columns) < MAX_CODES).all() and (columns == columns.round()).all()
    dtype: Any = np.int64 if whole else np.float64
    return spaces.Box(columns.min(axis=0).astype(dtype), columns.max(axis=0).astype(dtype), dtype=dtype)
