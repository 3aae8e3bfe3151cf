"""Check a recording against a model's spaces, and encode it as `Steps`."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.encoding.actions import ActionCodec
from tnt_gym.encoding.containers import nan_where_masked, unlabelled, unmasked
from tnt_gym.encoding.observations import ObservationCodec
from tnt_gym.model.emissions.tables import IRREGULAR
from tnt_gym.model.recording import Recording
from tnt_gym.model.steps import MAX_REWARD, START, UNLINKED, Steps


def read_steps(recording: Recording, observations: ObservationCodec, actions: ActionCodec) -> Steps:
    """Return the steps of a recording, whose fields may also be lists of episodes. Raise `ValueError` for a fault."""
    try:
        rows = _rows(observations, recording.observations)
    except ValueError:
        if not _holds_episodes(recording, observations):
            raise
        return _read_episodes(recording, observations, actions)
    return _align(recording, rows, actions)


def checked_rewards(rewards: Any, may_lack: bool = False) -> FloatArray:
    """Return a flat array of rewards, or name the fault. If they `may_lack` some, those are NaN."""
    array = np.asarray(unmasked("rewards", unlabelled(rewards), 1))
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise ValueError(f"rewards must be one number for each step, not {array.dtype} of shape {array.shape}")
    array = np.ascontiguousarray(array, np.float64)
    if not (valid := (np.abs(array) <= MAX_REWARD) | (may_lack and np.isnan(array))).all():
        raise ValueError(f"a reward must be a number within ±{MAX_REWARD:.0e}, not {array[~valid][0]}")
    return array


def _rows(codec: ObservationCodec, observations: Any) -> FloatArray:
    rows, missing = codec.encode_and_count(_flat_as_column(codec.space, observations))
    if missing.any():
        IRREGULAR.link()
    return rows


def _flat_as_column(space: Space[Any], values: Any) -> Any:
    """A flat series stands for a column where each value is one number in a `Box`."""
    if not isinstance(space, spaces.Box) or space.shape != (1,):
        return values
    values = unlabelled(values)
    if isinstance(values, list | tuple) and values and np.ndim(values[0]) == 0:
        values = np.asarray(nan_where_masked(values, 1))
    return values[:, None] if getattr(values, "ndim", 0) == 1 else values


def _holds_episodes(recording: Recording, codec: ObservationCodec) -> bool:
    """Tell a list of episodes from a list of observations that have the wrong shape."""
    episodes = recording.observations
    if not isinstance(episodes, list) or not episodes or recording.episode_starts is not None:
        return False
    try:
        first = _rows(codec, episodes[0])
        alike = all(len(episode) == len(first) for episode in episodes) and np.ndim(episodes[0]) == 1
    except (TypeError, ValueError):
        return False
    if codec.width == 1 and alike and len(first) < len(episodes) > 1 and recording.actions is None:
        raise ValueError(
            f"observations has the shape {len(episodes), len(first)}, and an observation is one value. "
            "If its rows are episodes, pass Recording.from_episodes(observations)"
        )
    return True


def _read_episodes(recording: Recording, observations: ObservationCodec, actions: ActionCodec) -> Steps:
    count, given = len(recording.observations), {}
    for name in ("actions", "rewards", "terminated"):
        if (values := getattr(recording, name)) is not None:
            if not hasattr(values, "__len__") or len(values) != count:
                raise ValueError(f"observations is a list of {count} episodes, so {name} must be one too")
            given[name] = unlabelled(values)
    parts = []
    for n, seen in enumerate(recording.observations):
        try:
            episode = Recording(seen, **{name: values[n] for name, values in given.items()})
            parts.append(_align(episode, _rows(observations, seen), actions))
        except ValueError as error:
            raise ValueError(f"episode {n}: {error}") from error
    firsts = np.cumsum([0] + [len(part.rows) for part in parts])
    cut = [(p.cut_short[0] + first, *p.cut_short[1:]) for p, first in zip(parts, firsts, strict=False) if p.cut_short]
    joined: Any = [
        None if each[0] is None else np.concatenate(each) for each in zip(*(p[:4] for p in parts), strict=True)
    ]
    return Steps(*joined, tuple(map(np.concatenate, zip(*cut, strict=True))) or None)  # type: ignore[call-arg]


def _align(recording: Recording, rows: FloatArray, codec: ActionCodec) -> Steps:
    """Move each action, reward and ending from the observation before it to the one after."""
    if not len(rows):
        raise ValueError("observations is empty")
    starts = np.zeros(len(rows), bool)
    if recording.episode_starts is not None:
        starts = _flags("episode_starts", recording.episode_starts)
        if len(starts) != len(rows):
            raise ValueError(f"episode_starts must hold one true or false for each of the {len(rows)} observations")
    starts[0] = True
    last = np.concatenate((starts[1:], starts[:1]))
    if recording.actions is not None:
        actions = _for_each_row("actions", codec.encode_many(_flat_as_column(codec.space, recording.actions)), last)
    elif codec.n == 1:
        actions = np.zeros(len(rows), np.int64)
    else:
        raise ValueError(f"actions is missing, and this model has {codec.n}. One made with no action space needs none")
    rewards = terminated = None
    unseen = np.zeros(len(rows), bool)  # the last rows that a step follows
    if recording.rewards is not None:
        rewards = _for_each_row("rewards", checked_rewards(recording.rewards, recording.acted is not None), last)
    if recording.terminated is not None:
        terminated = _for_each_row("terminated", _flags("terminated", recording.terminated), last)
        if len(early := np.flatnonzero(terminated & ~last & ~np.append(last[1:], True))):
            raise ValueError(
                f"terminated[{early[0]}] is true, but the episode goes on: mark the next in episode_starts"
            )
        unseen = terminated & last
    if recording.acted is not None:
        acted = _for_each_row("acted", _flags("acted", recording.acted), last)
        actions, unseen = np.where(acted, actions, UNLINKED), acted & (unseen if rewards is None else last)
    ended, cut_short = np.zeros(len(rows), bool) if terminated is None else terminated, None
    if len(cut := np.flatnonzero(unseen & (starts | ~np.roll(ended, 1)))):
        cut_short = cut, actions[cut], np.full(len(cut), np.nan) if rewards is None else rewards[cut], ended[cut]
    outcomes = _shifted(rewards, 0.0, starts), _shifted(terminated, False, starts)
    return Steps(rows, _shifted(actions, START, starts), *outcomes, cut_short)


def _shifted(values: Any, at_start: float, starts: BoolArray) -> Any:
    if values is None:
        return None
    shifted = np.empty_like(values)
    shifted[1:], shifted[starts] = values[:-1], at_start
    return shifted


def _flags(name: str, values: Any) -> BoolArray:
    array = np.asarray(unmasked(name, unlabelled(values), 1))
    if array.ndim != 1 or not (array.dtype == bool or np.isin(array, (0, 1)).all()):
        raise ValueError(f"{name} must hold one true or false for each of the observations")
    return array.astype(bool)


def _for_each_row(name: str, values: IntArray | FloatArray | BoolArray, last: BoolArray) -> Any:
    """Fill in the entries that may be left out: after the last row, or after the `last` row of each episode."""
    if len(values) == len(last):
        return values
    full, within = np.zeros(len(last), values.dtype), len(last) - np.count_nonzero(last)
    if len(values) not in (len(last) - 1, within):
        shorter = f" (or {within}, with none after each episode)" if within < len(last) - 1 else ""
        raise ValueError(
            f"{len(last)} observations need {len(last) - 1} or {len(last)} {name}{shorter}, not {len(values)}"
        )
    full[slice(-1) if len(values) == len(last) - 1 else ~last] = values
    return full
