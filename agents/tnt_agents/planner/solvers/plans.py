"""Conditional plans: an action, and then another plan for each observation. Their values are the alpha vectors.

A plan's vector is never above what its action and its successors' vectors give. So an agent that always goes on with a
plan at least as good, for its belief, as the successor gets at least the value of its first plan.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from tnt_agents.planner.solvers.vectors import Vectors
from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.arrays import BoolArray, FloatArray, IntArray, extended


@struct
class Plans(Struct):
    count: int
    values: FloatArray = array(np.float32, 2)
    """(at least `count`, states)"""
    actions: IntArray = array(np.int64)
    bounds: IntArray = array(np.int64)
    successors: IntArray = array(np.int32)
    """Those of a plan are `successors[bounds[plan]:bounds[plan + 1]]`, each once. None is younger than the plan."""

    @classmethod
    def repeating(cls, values: FloatArray) -> Self:
        """Return a plan for each action that repeats it, given their values (actions, states)."""
        bounds = np.arange(len(values) + 1, dtype=np.int64)
        return cls(
            count=len(values),
            values=(values - np.abs(values) * ROUNDING).astype(np.float32),
            actions=bounds[:-1],
            bounds=bounds,
            successors=bounds[:-1].astype(np.int32),
        )

    def needed_by(self, roots: IntArray) -> BoolArray:
        """Flag these plans, and all that they lead to."""
        needed = np.zeros(self.count, bool)
        needed[roots] = True
        flag_successors(self, needed)
        return needed

    def subset(self, kept: BoolArray, more_plans: int = 0, more_successors: int = 0) -> "Plans":
        """Return the flagged plans in their order, with room for more."""
        plans = np.flatnonzero(kept)
        values = np.zeros((len(plans) + more_plans, self.values.shape[1]), np.float32)
        self.values.take(plans, axis=0, out=values[: len(plans)], mode="clip")
        bounds, successors = kept_rows(self.bounds, self.successors, kept, more_plans, more_successors)
        successors[: bounds[len(plans)]] = (kept.cumsum() - 1)[successors[: bounds[len(plans)]]]
        actions = extended(self.actions[plans], len(values))
        return Plans(count=len(plans), values=values, actions=actions, bounds=bounds, successors=successors)


ROUNDING = 2.0**-24
"""A number that is lowered by this part of itself is not rounded up in single precision."""


class Solution(NamedTuple):
    """What a solver finds. Its policy follows the best of `vectors` and of the last plan's successors."""

    plans: Plans
    vectors: Vectors
    value: float
    """A lower bound on that policy's value from the start."""
    merit: float
    """What solutions are compared by. It is `value`, unless that is far too cautious."""


def kept_rows(bounds: IntArray, items: Any, kept: BoolArray, more_rows: int, more_items: int) -> tuple[IntArray, Any]:
    """Return the bounds and the items of the flagged rows, with room for more."""
    sizes = np.diff(bounds[: len(kept) + 1])
    bounds, items = np.append(0, sizes[kept].cumsum()), items[: sizes.sum()][kept.repeat(sizes)]
    return extended(bounds, len(bounds) + more_rows), extended(items, len(items) + more_items)


@kernel(**IN_PLACE)
def flag_successors(plans: Plans, flags: BoolArray) -> None:
    for plan in range(len(flags) - 1, -1, -1):
        for place in range(plans.bounds[plan], plans.bounds[plan + 1] if flags[plan] else 0):
            flags[plans.successors[place]] = True


@subroutine
def mean_of(plans: Plans, plan: int, belief: Any) -> float:
    """Return Σₛ belief(s) · α(s), in double precision."""
    total = 0.0
    for k in range(len(belief)):
        total += belief[k].weight * plans.values[np.uint64(plan), np.uint64(belief[k].slot)]
    return total
