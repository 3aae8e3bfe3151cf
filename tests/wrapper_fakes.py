"""An env whose observations say where they come from, and a learner that writes down what it is taught."""

import gymnasium as gym
import numpy as np
from scipy.sparse import csr_array

from tnt_gym.learners.base import Learner, Tracker
from tnt_gym.model.steps import SKIP, START


class Clock(gym.Env):
    """Shows (name, episode, step, last action). Episodes last `length` steps, and end by turns in each of both ways."""

    def __init__(self, name=0, length=3, reuses_buffers=False):
        self.observation_space = gym.spaces.Box(-1, 1e6, (4,), np.float64)
        self.action_space = gym.spaces.Discrete(3, start=1)
        self.length, self.reuses_buffers = length, reuses_buffers
        self.state = np.array([name, -1.0, 0, 0])
        self.info = {"nested": {"state": self.state}, "log": []}
        self.spoil_next = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[1:] = self.state[1] + 1, 0, 0
        return self._show()

    def step(self, action):
        self.state[2:] = self.state[2] + 1, {1: 1, 2: 2, 3: 3}[action]
        observation, info = self._show()
        over, odd = bool(self.state[2] == self.length), bool(self.state[1] % 2)
        return observation, 1.0, over and odd, over and not odd, info

    def _show(self):
        spoiled, self.spoil_next = self.spoil_next, False
        if spoiled:
            return self.state + np.inf, {}
        if not self.reuses_buffers:
            return self.state.copy(), {}
        self.info["log"].append(int(self.state[2]))
        return self.state, self.info


class Notebook(Learner):
    """Its best matching unit is the clock's step, and `taught` lists (row, action's code, next row).

    `outcomes` has the reward and the ending of each of those.
    """

    def __init__(self, observation_space=None, action_space=None, n_nodes=8):
        super().__init__(observation_space or Clock().observation_space, action_space or Clock().action_space)
        self.max_nodes, self.taught, self.calls, self._nodes = None, [], 0, np.arange(n_nodes)
        self.outcomes = []

    @property
    def nodes(self):
        return self._nodes

    def reserve(self, max_nodes):
        self.max_nodes = max_nodes

    def tracker(self, n_streams=1):
        return NotebookTracker(self, n_streams)

    def assert_true_transitions(self, count):
        for (name, episode, step, _), code, after in self.taught:
            assert after == (name, episode, step + 1, code + 1)
        assert len(set(self.taught)) == len(self.taught) == count

    def transitions_by_code(self, code):
        return csr_array((int(self._nodes.max()) + 1,) * 2)

    def _prototype_rows(self):
        return np.zeros((self.n_ids, self.observations.width))

    snapshot = _fit = _filter = _smooth = _beliefs = _surprises = _state = _restore = None


class NotebookTracker(Tracker):
    def __init__(self, model, n_streams):
        super().__init__(model, n_streams)
        self.model, self.rows = model, np.zeros((n_streams, model.observations.width))

    def step(self, row, code, learn, reward=0.0, terminated=False):
        return tuple(each.item() for each in self.step_all(row[None], np.array([code]), learn, [reward], [terminated]))

    def step_all(self, rows, codes, learn, rewards=None, terminated=None):
        assert codes.dtype == np.int64 and rows.flags.c_contiguous and rows.shape == self.rows.shape
        self.model.calls += 1
        for stream in np.flatnonzero(codes != SKIP):
            if learn and codes[stream] != START:
                self.model.taught.append((tuple(self.rows[stream]), codes[stream], tuple(rows[stream])))
                self.model.outcomes.append((rewards[stream], terminated is not None and terminated[stream]))
            self.rows[stream] = rows[stream]
        return self.rows[:, 2].astype(np.int64), np.ones(len(rows)), self.rows[:, 1].copy()

    def beliefs(self):
        return np.eye(self.model.max_nodes, dtype=np.float32)[self.rows[:, 2].astype(int)]

    def expected_rows(self):
        return self.model.observations.spread(self.rows)


def shown_step(output, kind):
    """Read the clock's step back from any of the three outputs."""
    output = np.asarray(output)
    return output if kind == "bmu" else output.argmax(axis=-1) if kind == "belief" else output[..., 2]
