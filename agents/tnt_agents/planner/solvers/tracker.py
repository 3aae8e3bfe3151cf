"""The beliefs of some streams about a known model."""

from typing import SupportsFloat

import numpy as np

from tnt_agents.planner.solvers.problem import network_of
from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.inference.streams import Streams, advance, new_streams
from tnt_gym.model.emissions.tables import IRREGULAR
from tnt_gym.model.pomdp import POMDP
from tnt_gym.model.steps import SKIP, UNLINKED


class ExactTrackers:
    """Makes trackers that share one layout of a model."""

    def __init__(self, pomdp: POMDP) -> None:
        self._pomdp, self._net = pomdp, network_of(pomdp)
        self._net.nodes["id"] = np.arange(pomdp.n_states)

    def __call__(self, n_streams: int = 1) -> "ExactTracker":
        return ExactTracker(self._pomdp, new_streams(self._net, n_streams))


class ExactTracker:
    """The calls of a learner's `Tracker` that a planner makes. It speaks of states, and has nothing to learn."""

    def __init__(self, pomdp: POMDP, streams: Streams) -> None:
        self._streams, self._n_actions, self.row = streams, pomdp.actions.n, np.zeros(pomdp.observations.width)
        self._beliefs = np.zeros((len(streams.states), pomdp.n_states), np.float32)

    def step(
        self, row: FloatArray, action: int, learn: bool, reward: SupportsFloat = 0.0, terminated: bool = False
    ) -> tuple[int, float, float]:
        states, confidences, surprises = self.step_all(row[None], np.array([action]), learn)
        return int(states[0]), float(confidences[0]), float(surprises[0])

    def step_all(self, rows: FloatArray, actions: IntArray, learn: bool) -> tuple[IntArray, FloatArray, FloatArray]:
        rows, actions = np.ascontiguousarray(rows, np.float64), np.ascontiguousarray(actions, np.int64)
        states = self._streams.states
        fits = rows.shape == (len(states), len(self.row)) and actions.shape == states.shape
        if not (fits and UNLINKED <= actions.min() <= actions.max() < self._n_actions):
            raise ValueError(f"this tracker takes {len(states)} encoded observations, and an action's code for each")
        if np.isnan(rows).any():
            IRREGULAR.link()
        _step(self._streams, rows, actions, self._beliefs)
        return states["bmu"].copy(), states["confidence"].copy(), states["surprise"].copy()

    def with_state(self, rows: FloatArray) -> FloatArray:
        return rows

    def beliefs(self) -> FloatArray:
        return self._beliefs.copy()


@kernel(**IN_PLACE)
def _step(streams: Streams, rows: FloatArray, actions: IntArray, beliefs: FloatArray) -> None:
    for n in range(len(rows)):
        for k in range(streams.states[n].size):
            beliefs[n, streams.beliefs[n, k].slot] = 0.0
        if actions[n] != SKIP:
            advance(streams, n, rows[n], actions[n])
        for k in range(streams.states[n].size):
            beliefs[n, streams.beliefs[n, k].slot] = streams.beliefs[n, k].weight
