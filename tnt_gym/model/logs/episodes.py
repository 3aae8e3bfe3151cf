"""Where the episodes of a table begin and end."""

from typing import NamedTuple

import numpy as np

from tnt_gym.arrays import BoolArray, IntArray


class Episodes(NamedTuple):
    """By step. The steps of an episode are together, whatever rows came between them."""

    rows: IntArray
    starts: BoolArray
    terminated: BoolArray | None


def find_episodes(names: IntArray | None, terminated: BoolArray | None, acted: BoolArray, rewarded: bool) -> Episodes:
    """Sort the rows by episode, and cut them after each ending.

    Args:
        names: A number for each row's episode, or -1 for that of the row above.
        acted: Whether each row has an action, or else a reward. One that has none may be an ending's final observation.
        rewarded: Whether there are rewards. If so, and no column says which episodes ended, all did but those that
            share the greatest length, which a time limit has cut.
    """
    rows = np.arange(len(acted))
    starts = rows == 0
    if names is not None:
        names = names[np.maximum.accumulate(np.where(names >= 0, rows, 0))]
        rows = np.argsort(names, kind="stable")
        starts[1:] = np.diff(names[rows]) != 0
    acted, last = acted[rows], np.roll(starts, -1)
    if terminated is not None:
        terminated = terminated[rows]
        final = ~starts & np.roll(terminated, 1) & (~acted | (last & (names is not None)))
        terminated &= ~final
        starts[1:] |= ((terminated & ~np.roll(final, -1)) | final)[:-1]
    elif names is not None and rewarded and np.count_nonzero(starts) > 1:
        ends = np.flatnonzero(last)
        lengths = np.diff(ends, prepend=-1)
        longest = lengths == lengths.max()
        ends = ends[(lengths > ~acted[ends]) & ~(longest & (np.count_nonzero(longest) > 1))]
        terminated = np.zeros(len(rows), bool)
        terminated[ends - ~acted[ends]] = True
    return Episodes(rows, starts, terminated)
