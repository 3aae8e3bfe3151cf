"""Acting on what is known, for `predict`."""

import numpy as np

from tnt_agents.planner.plan import Plan
from tnt_gym import START, UNLINKED, GrowingTNT
from tnt_gym.arrays import BoolArray, FloatArray, IntArray

RECALL = 64
"""The steps of its episode that a stream remembers."""
DISTRUST = 0.1


class Beliefs:
    """The `state` of `predict`: for each stream, a belief and the latest nodes and actions. It changes in place."""

    def __init__(self, model: GrowingTNT, n_streams: int) -> None:
        self.model, self.n_streams = model, n_streams
        self._tracker = model.tracker(n_streams)
        self._nodes, self._actions = np.full((n_streams, RECALL), -1), np.full((n_streams, RECALL), UNLINKED)
        self._last = 0

    def choose(self, plan: Plan, rows: FloatArray, starts: BoolArray, rng: np.random.Generator | None) -> IntArray:
        """Take in an observation of each stream, and return the actions with the best belief-weighted Q.

        An action that was just made at the same node has led back there, which counts against it as far as the map
        has few tries of it to go by. So a flaw in a young map does not hold the agent in a loop. `rng` breaks ties.
        """
        nodes = self._tracker.step_all(rows, np.where(starts, START, self._actions[:, self._last]), False)[0]
        scores = self._tracker.beliefs() @ plan.action_values
        self._nodes[starts] = -1
        streams, times = np.nonzero(self._nodes == nodes[:, None])
        repeats = np.zeros(scores.shape)
        np.add.at(repeats, (streams, self._actions[streams, times]), 1.0)
        excess = DISTRUST * np.maximum(repeats - 1.0, 0.0) ** 2 / (1.0 + plan.tries[nodes])
        scores -= np.abs(scores) * excess / (1.0 + excess)
        if rng is not None:
            scores = (scores == scores.max(axis=1, keepdims=True)) + rng.random(scores.shape)
        actions = scores.argmax(axis=1)
        self._last = (self._last + 1) % RECALL
        self._nodes[:, self._last], self._actions[:, self._last] = nodes, actions
        return actions
