"""Steps as compiled code takes them: encoded observations, each with the code of the action that led to it."""

from typing import Any, NamedTuple

import numpy as np

from tnt_gym.arrays import BoolArray, FloatArray, IntArray

START = -1
"""In place of an action: this observation begins an episode."""
SKIP = -2
"""In place of an action: this stream has no new observation."""
UNLINKED = -3
"""In place of an action: the episode is under way, but the step before this one is unknown."""
MAX_REWARD = 1e30
MAX_NUMBER = 1e101
"""The largest in a row: reducing an observation can enlarge its numbers a little."""


class Steps(NamedTuple):
    """A checked recording. Unlike in a `Recording`, entry t of each field belongs to the step *into* `rows[t]`."""

    rows: FloatArray
    actions: IntArray
    rewards: FloatArray | None = None
    terminated: BoolArray | None = None
    cut_short: tuple[IntArray, IntArray, FloatArray, BoolArray] | None = None
    """Last steps whose observation was not recorded: the row before each, and its action, reward and ending."""

    def completed(self) -> "Steps":
        """Return all steps, those cut short too, each with an ending and a reward, which is NaN if it is unknown.

        An observation that was not recorded repeats the one before if it is an ending's, and else is missing.
        """
        rewards = np.full(len(self.rows), np.nan) if self.rewards is None else self.rewards
        terminated = np.zeros(len(self.rows), bool) if self.terminated is None else self.terminated
        whole = Steps(self.rows, self.actions, rewards, terminated)
        if self.cut_short is None:
            return whole
        before, *added = self.cut_short
        rows = np.where(added[-1][:, None], self.rows[before], np.nan)
        pairs: Any = zip(whole, (rows, *added), strict=False)
        return Steps(*(np.insert(column, before + 1, values, axis=0) for column, values in pairs))

    def without(self, places: IntArray) -> "Steps":
        """Return the steps with these values of each row missing."""
        if not len(places):
            return self
        return self._replace(rows=np.where(np.isin(np.arange(self.rows.shape[1]), places), np.nan, self.rows))

    def part(self, first: int, end: int | None = None) -> "Steps":
        """Return a slice, whose first step begins an episode."""
        rows, actions, *outcomes = (None if each is None else each[first:end] for each in self[:4])
        return Steps(rows, np.append(START, actions[1:]), *outcomes)  # type: ignore[arg-type, index]
