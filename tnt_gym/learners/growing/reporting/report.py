"""What `GrowingTNT.report` returns."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Report:
    """How good a map is. Printed, it is a short table that ends in the `verdict`."""

    n_nodes: int
    n_held_out: int
    """The steps that the scores are from. The map that scored them had not learned from them."""
    n_learned: int
    """The steps that it had learned from."""
    relearned: bool
    """Whether that was a second map, learned from the earlier steps alone, since this one has seen them all."""
    score: float
    """The mean log-likelihood of an observation, in nats. NaN if there are too few steps to hold any out."""
    memoryless_score: float
    window_score: float
    """The same for a model with no memory, and for one that sees the last few steps."""
    window: int
    """How many that is."""
    reward_share: float | None
    window_reward_share: float | None
    """The share of the reward's variance that is predicted before each step. None if the reward never varies."""
    missing: float
    outlying: float
    """The shares of the readings that are missing, and of the steps with one that no node accounts for."""
    exogenous: tuple[str, ...]
    """The directions that go their own way, such as a clock's, and make no states."""
    left_out: tuple[str, ...]
    """The parts of an observation that the map does not see."""
    full: bool
    """Whether the capacity binds."""
    adequate: bool
    verdict: str
    """One sentence: that the map is adequate, or what it lacks and what to try."""

    def __repr__(self) -> str:
        window, lines = f"The last {self.window} steps", []
        if self.n_held_out:
            scorer = "a second map, learned from the" if self.relearned else "the map, which has learned from"
            others = "before them" if self.relearned else "others"
            lines = [
                f"On {self.n_held_out:,} held-out steps, scored by {scorer} {self.n_learned:,} {others}:",
                f"{'':<26}{'Map':>10}{'No memory':>12}{window:>19}",
                f"{'Score, in nats a step':<26}{self.score:>z10.3f}{self.memoryless_score:>z12.3f}"
                f"{self.window_score:>z19.3f}",
            ]
        if self.reward_share is not None and self.window_reward_share is not None:
            shares = (f"{100 * share:z.1f} %" for share in (self.reward_share, self.window_reward_share))
            lines.append("{:<26}{:>10}{:>31}".format("Reward predicted", *shares))
        facts = {
            "Missing readings": _percent(self.missing),
            "Outlying readings": _percent(self.outlying),
            "Exogenous directions": "; ".join(self.exogenous) + " (not scored)" if self.exogenous else "none",
            "Left out": "; ".join(self.left_out) or "nothing",
            "Nodes": f"{self.n_nodes:,}, and the capacity {'binds' if self.full else 'does not bind'}",
        }
        return "\n".join([*lines, *(f"{name:<26}{fact}" for name, fact in facts.items()), self.verdict])


def _percent(share: float) -> str:
    return f"{100 * share:.2g} %" if 0 < share < 0.1 else f"{100 * share:.0f} %"
