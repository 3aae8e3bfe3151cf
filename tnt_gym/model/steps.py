"""Steps as compiled code takes them: encoded observations, each with the code of the action that led to it."""

from typing import NamedTuple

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
    cut_short: tuple[IntArray, IntArray, FloatArray] | None = None
    """Endings whose final observation was not recorded: the row before each, its action and its reward."""
