"""Acting on a solution."""

from functools import cached_property
from typing import Any

import numpy as np

from tnt_agents.planner.solvers.mdp import Regrets
from tnt_agents.planner.solvers.plans import Plans, Solution, mean_of
from tnt_agents.planner.solvers.problem import network_of
from tnt_agents.planner.solvers.vectors import Vectors, best_vector
from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.encoding.containers import unmasked
from tnt_gym.inference.network import Network
from tnt_gym.inference.streams import Streams, advance, new_streams
from tnt_gym.model.pomdp import POMDP
from tnt_gym.model.steps import START


class Beliefs:
    """The `state` of `predict`: for each stream, a belief and the plan that it follows. It changes in place."""

    def __init__(self, policy: "Policy", n_streams: int) -> None:
        self.shape = policy._shape(n_streams)
        self.streams, self.plans = new_streams(policy._net, n_streams, False), np.full(n_streams, START, np.int64)


class Policy:
    """Takes the first action of the plan with the highest mean value under its belief.

    Attributes:
        pomdp: The model that was solved.
        discount: The discount for which it was solved.
        value: A lower bound on its discounted return from the start, or an estimate if observations were sampled.
        solver: The name of the solver whose policy this is: "point-based" or "qmdp".
    """

    def __init__(self, pomdp: POMDP, regrets: Regrets, value: float, solver: str, solution: Solution) -> None:
        self.pomdp, self.discount, self.value, self.solver = pomdp, regrets.problem.discount, value, solver
        self._base, self._unit = regrets.values, regrets.unit
        self._plans, self._vectors = solution.plans, solution.vectors

    def __repr__(self) -> str:
        return f"<{self.solver} policy of {self._plans.count} plans, with the value {self.value:.6g}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_net"}

    def predict(
        self, observation: Any, state: Beliefs | None = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Beliefs]:
        """Return an action for one observation or for each of a batch, and the `state` to pass to the next call.

        The belief starts afresh if `state` is None, and in the streams that `episode_start` flags. The policy draws
        nothing, so `deterministic` makes no difference.
        """
        rows, batch = self.pomdp.observations.encode_one_or_many(observation)
        unmasked("episode_start", episode_start, 1)
        starts = np.asarray(False if episode_start is None else episode_start, bool).ravel()
        if len(starts) not in (1, len(rows)):
            raise ValueError(f"episode_start has {len(starts)} entries for {len(rows)} observations")
        if state is None:
            state = Beliefs(self, len(rows))
        elif not isinstance(state, Beliefs) or state.shape != self._shape(len(rows)):
            raise ValueError(f"state must be None, or what this policy returned for {len(rows)} observations")
        np.copyto(state.plans, START, where=starts)
        _act(state.streams, rows, self._plans, self._vectors, np.empty(self._vectors.count, np.float32), state.plans)
        codes = self._plans.actions[state.plans]
        return self.pomdp.actions.decode_many(codes) if batch else self.pomdp.actions.decode(codes[0]), state

    def alpha_vectors(self) -> tuple[FloatArray, Plans, IntArray]:
        """Return the values (states, plans) in the model's unit, the plans, and those that it may begin at any step."""
        plans, vectors = self._plans, self._vectors
        values = self._base[:, None] + self._unit * plans.values[: plans.count].T.astype(np.float64)
        return values, plans, vectors.plans[: vectors.count]

    @cached_property
    def _net(self) -> Network:
        return network_of(self.pomdp)

    def _shape(self, n_streams: int) -> tuple[Any, ...]:
        """Return all that a `state` must agree on, lest compiled code read past the end of an array."""
        pomdp = self.pomdp
        return n_streams, self._plans.count, pomdp.n_states, pomdp.observation_space, pomdp.action_space


@kernel(**IN_PLACE)
def _act(
    streams: Streams, rows: FloatArray, plans: Plans, vectors: Vectors, scores: FloatArray, current: IntArray
) -> None:
    """Filter each stream's observation, and replace its current plan, or `START`, with the next."""
    for n in range(len(rows)):
        last = current[n]
        advance(streams, n, rows[n], START if last == START else plans.actions[last])
        belief = streams.beliefs[n, : streams.states[n].size]
        current[n] = vectors.plans[best_vector(vectors, belief, scores)]
        if last != START:
            highest = mean_of(plans, current[n], belief)
            for place in range(plans.bounds[last], plans.bounds[last + 1]):
                successor = np.int64(plans.successors[place])
                value = mean_of(plans, successor, belief)
                if value > highest:
                    current[n], highest = successor, value
