"""Many copies of a `POMDP`, stepped by one compiled loop."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.envs.finite_vector import FiniteVectorEnv
from tnt_gym.envs.pomdp.env import POMDPEnv
from tnt_gym.model.dynamics import Dynamics, first_state, transition
from tnt_gym.model.pomdp import POMDP
from tnt_gym.model.steps import START


@kernel(**IN_PLACE)
def _step_copies(
    dynamics: Dynamics,
    max_steps: int,
    state: IntArray,
    codes: IntArray,
    u: FloatArray,
    rewards: FloatArray,
    ends: BoolArray,
) -> bool:
    """Advance each copy, or restart it and set its code to `START`. Return false, changing nothing, for a bad code.

    `state` holds the states and the step counts; `ends` receives the terminations and the truncations.
    """
    last, signs = (len(dynamics.outcomes.bounds) - 1) // dynamics.n_states - 1, 0
    for i in range(len(codes)):
        signs |= codes[i] | (last - codes[i])
    if signs < 0:
        return False
    for i in range(len(codes)):
        if state[1, i] >= max_steps:
            now, reward, ended, steps = first_state(dynamics, u[i]), 0.0, False, 0
            codes[i] = START
        else:
            now, reward, ended = transition(dynamics, state[0, i], codes[i], u[i])
            steps = state[1, i] + 1
        state[0, i], state[1, i] = now, max_steps if ended else steps
        rewards[i], ends[0, i], ends[1, i] = reward, ended, steps >= max_steps
    return True


class POMDPVectorEnv(FiniteVectorEnv):
    """Many agents in one `POMDPEnv`, whose arguments it takes."""

    single_env: ClassVar[type[POMDPEnv]] = POMDPEnv
    _world: POMDPEnv

    def true_model(self) -> POMDP:
        """Return the model that every copy plays."""
        return self._world.true_model()

    def _codes(self, actions: Any) -> IntArray:
        if isinstance(space := self.single_action_space, spaces.Discrete):
            return super()._codes(actions) - int(space.start) if space.start else super()._codes(actions)
        codes = self.true_model().actions.encode_many(actions)
        if len(codes) != self.num_envs:
            raise ValueError(f"there must be {self.num_envs} actions, not {len(codes)}")
        return codes

    def _advance(self, state: IntArray, codes: IntArray) -> tuple[Any, Any, Any, Any]:
        n, world = len(codes), self._world
        rewards, ends = np.empty(n), np.empty((2, n), bool)
        if not _step_copies(world.dynamics, self._max_steps, state, codes, self._move_dice.uniform(n), rewards, ends):
            self._move_dice.put_back(n)
            model = world.true_model()
            wrong = codes[(codes < 0) | (codes >= model.actions.n)][0] + model.actions.decode(0)
            raise ValueError(f"each action must be in {model.action_space}, not {wrong}")
        return world.sensor.read_all(state[0], codes, self._sensor_dice), rewards, ends[0], ends[1]

    def _observed(self, readings: NDArray[Any]) -> Any:
        return self._world.sensor.observed(readings)
