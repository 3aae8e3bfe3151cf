"""The rule of Shibata's paper: plain backpropagation of one TD error at each step, through sigmoid units."""

from typing import Any

import numpy as np

from tnt_agents.actor_critic.actions import Actions, choose
from tnt_agents.actor_critic.inputs import Inputs
from tnt_agents.actor_critic.memory import STARTED, TERMINATED, Memory, empty_memory, in_range, pack, remember
from tnt_agents.actor_critic.network import END, FAST, Network, backward, build, clear_errors, forward, shapes
from tnt_agents.actor_critic.rule import Rule
from tnt_agents.actor_critic.settings import Settings
from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym.arrays import FloatArray, IntArray

CRITIC_OFFSET = 0.4
"""Added to the critic's output, so that values span −0.1 to 0.9."""


@kernel(fastmath=FAST, inline="always")
def _descend(weights: FloatArray, gradient: FloatArray, rate: float) -> None:
    for i in range(len(weights)):
        weights[i] -= rate * gradient[i]
        gradient[i] = 0


@kernel(fastmath=FAST, **IN_PLACE)
def _step(arguments: Any, ids: IntArray, values: FloatArray, news: tuple[float, int, int], noise: FloatArray) -> bool:
    """Equations 1 to 3: with r̂ = r + γ·P(oₜ) − P(oₜ₋₁), train the critic towards P + r̂ and the actor towards a + r̂·rnd.

    One pass gives the outputs for oₜ₋₁ and oₜ, so the next action comes from the weights before this update.
    """
    if not in_range(values):
        return False
    network, memory = Network(*arguments[0]), Memory(*arguments[1])
    (row_ids, row_values), (live, discrete, bounds, action), (gamma, rate) = arguments[2:]
    reward, event, critic = news
    slot = remember(memory, ids, values, reward, event, critic)
    n = 1 if event == STARTED else 2
    for row in range(n):
        source = slot + 1 - n + row
        pack(memory.ids[source], memory.values[source], row_ids[row], row_values[row])
    outputs = forward(network, row_ids, row_values, n)
    choose(outputs[n - 1], noise, discrete, bounds, action)
    for i in range(len(noise)):
        memory.actions[slot, i] = noise[i]
    if event == STARTED:
        return True

    earlier = memory.steps[slot - 1].critic
    value_next = 0.0 if event == TERMINATED else outputs[1, len(noise) + critic] + CRITIC_OFFSET
    td_error = reward + gamma * value_next - (outputs[0, len(noise) + earlier] + CRITIC_OFFSET)
    errors = clear_errors(network, 1)
    errors[0, len(noise) + earlier] = -td_error
    for i in range(len(noise)):
        errors[0, i] = -td_error * memory.actions[slot - 1, i] * live[earlier, i]
    backward(network, row_ids, row_values, 1)

    weights, gradient, inputs, units = network.weights, network.gradient, network.layout[0, 1], network.layout[0, 2]
    for i in row_ids[0]:
        if i == END:
            break
        _descend(weights[i * units : (i + 1) * units], gradient[i * units : (i + 1) * units], np.float32(rate))
    _descend(weights[inputs * units :], gradient[inputs * units :], np.float32(rate))
    return True


class PaperRule(Rule):
    """Units span ±1/2, hidden weights start uniform in ±init_scale and all others at 0. Nothing is rescaled."""

    defaults = {"gamma": 0.96, "learning_rate": 2.0, "exploration": 0.2, "init_scale": 1.0}  # noqa: RUF012
    batch = 32
    step_kernel = staticmethod(_step)

    def __init__(self, inputs: Inputs, actions: Actions, settings: Settings) -> None:
        super().__init__(inputs, actions, settings, empty_memory(2, inputs.entries, actions.n_outputs))
        self.ranges[:] = -np.inf, np.inf, 0, 1

    def initial_network(self, sizes: list[int]) -> Network:
        layers = [np.zeros(shape) for shape in shapes(sizes)]
        for matrix in layers[:-1]:
            matrix[:-1] = self.settings.init_scale * self.rng.uniform(-1, 1, matrix[:-1].shape)
        return build(layers, [0.5] * len(layers), [True] * len(layers), self.batch)

    def noise(self, rng: np.random.Generator, n: int) -> FloatArray:
        return self.settings.exploration * rng.uniform(-1, 1, (n, self.actions.n_outputs))

    def draw(self, n: int) -> FloatArray:
        return self.noise(self.rng, n)

    def extras(self) -> tuple[Any, ...]:
        return float(self.settings.gamma), float(self.settings.learning_rate)
