"""The values of one map: what each action is known to be worth, and what it might be worth."""

import numpy as np

from tnt_agents.planner.values import CHOICE, OUTCOME, act, action_values, appraise, sweep
from tnt_gym.arrays import FloatArray
from tnt_gym.learners.growing.model import Experience

KNOWN_TOLERANCE, HOPED_TOLERANCE = 1e-5, 1e-3
MAX_SWEEPS = 20_000
MARGIN = 1.0


class Plan:
    """Solved values for the node ids below `size`. An `earlier` plan of the same task is the first guess.

    Attributes:
        known: V by the experience alone.
        hoped: V for an agent that may also go and try an action whose worth is in doubt. `look_ahead` computes it.
        work: What the last computation cost, in outcomes read.
    """

    def __init__(self, seen: Experience, size: int, n_moves: int, gamma: float, earlier: "Plan | None" = None) -> None:
        self.size, self._seen = size, seen
        self._scores = np.zeros(n_moves)
        bottom = min(seen.rewards.sum() / max(seen.counts.sum(), 1.0), 0.0) / (1 - gamma)
        self._tabulate(seen, n_moves, gamma, bottom)
        self.known, self.hoped = np.full(size, bottom), np.zeros(size)
        if earlier is not None:
            self.hoped[: earlier.size] = earlier.hoped
        self.work = 20 * (len(seen.counts) + size * n_moves)
        self.rewarded = bool(seen.rewards.any())
        if self.rewarded:
            if earlier is not None:
                self.known[: earlier.size] = earlier.known
            self._solve(self.known, self.known, KNOWN_TOLERANCE)
        top = max(self.known.max(), 0.0) + MARGIN * (np.abs(seen.rewards / seen.counts).max() if self.rewarded else 1.0)
        appraise(self._choices, self._outcomes, self.known, gamma, top)
        self.worth: FloatArray = self._choices["worth"].copy()

    def look_ahead(self) -> None:
        """Solve `hoped` for the tries counted so far. It rises from `known`, since values fall only slowly."""
        ranking, self.hoped = self.hoped, self.known.copy()
        self._solve(self.hoped, ranking, HOPED_TOLERANCE)

    def act(self, beliefs: FloatArray, u: float) -> int:
        """Return the most promising move for beliefs (1, at most `size`), and count it as tried."""
        return act(self._choices, self._outcomes, self.hoped, beliefs, self._scores, u)

    def route(self, node: int, hopeful: bool) -> list[int]:
        """Follow the best moves and their likeliest other node, up to an ending, an action in doubt or a loop."""
        route, scores, seen = {node: None}, np.zeros_like(self._scores), self._seen
        while node < self.size and (hopeful or self.rewarded):
            if hopeful:
                action_values(self._choices, self._outcomes, self.hoped, node, scores)
            choice = self._choices[node, move := np.argmax(scores if hopeful else self.worth[node])]
            edges = np.arange(choice["first"], choice["last"])
            edges = edges[seen.targets[edges] != node]
            if not len(edges):
                break
            edge = edges[seen.counts[edges].argmax()]
            if (node := int(seen.targets[edge])) in route:
                break
            route[node] = None
            if 2 * seen.endings[edge] > seen.counts[edge] or (hopeful and scores[move] == choice["hope"]):
                break
        return list(route)

    def _tabulate(self, seen: Experience, n_moves: int, gamma: float, bottom: float) -> None:
        """Turn counts into chances. An untried action ends the episode with `bottom`, so no plan counts on it."""
        rows, n_rows = seen.sources * n_moves + seen.moves, self.size * n_moves
        choices, self._outcomes = np.zeros(n_rows, CHOICE), np.zeros(len(rows), OUTCOME)
        tries = choices["tries"] = np.bincount(rows, seen.counts, n_rows)
        choices["last"] = np.cumsum(np.bincount(rows, minlength=n_rows))
        choices["first"][1:] = choices["last"][:-1]
        means = np.bincount(rows, seen.rewards / tries[rows], n_rows)
        deviations = seen.rewards / seen.counts - means[rows]
        choices["reward"] = np.where(tries > 0, means, bottom)
        choices["spread"] = np.bincount(rows, deviations**2 * seen.counts / tries[rows], n_rows)
        choices["hope"] = -np.inf
        self._outcomes["target"] = seen.targets
        self._outcomes["weight"] = gamma * np.clip(seen.counts - seen.endings, 0, seen.counts) / tries[rows]
        self._choices = choices.reshape(self.size, n_moves)

    def _solve(self, values: FloatArray, ranking: FloatArray, tolerance: float) -> None:
        """Values spread from the best nodes outwards, so those go first."""
        order, most = np.argsort(-ranking, kind="stable"), MAX_SWEEPS * (len(self._outcomes) + self._choices.size)
        self.work += 20 * self.size + sweep(self._choices, self._outcomes, values, order, tolerance, most)
