"""From the network's outputs, which span ±1/2, to the actions of an env."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from tnt_gym._compiled.kernels import kernel
from tnt_gym.arrays import FloatArray


class Actions:
    """A `Box` has an output for each number, and a `Discrete` space one for each choice."""

    def __init__(self, space: Space[Any]) -> None:
        self.discrete = isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.Discrete):
            self.n_outputs = int(space.n)
            self.bounds = np.array([[space.start], [int(space.start) + self.n_outputs - 1]], np.float64)
        elif isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.low.size and space.is_bounded():
            self.n_outputs = space.low.size
            self.bounds = np.array([space.low.ravel(), space.high.ravel()], np.float64)
        else:
            raise ValueError(f"the action space must be Discrete, or a Box of floats with finite bounds, not {space}")
        self.size = self.bounds.shape[1]
        """The numbers in one action."""
        self._shape: tuple[int, ...] = space.shape or ()
        self._dtype = space.dtype

    def decode(self, numbers: FloatArray) -> Any:
        """Return the action that `choose` wrote."""
        return int(numbers[0]) if self.discrete else numbers.astype(self._dtype).reshape(self._shape)

    def decode_many(self, numbers: FloatArray) -> Any:
        """Return an array of actions, one for each row that `choose` wrote."""
        return numbers.astype(self._dtype).reshape(len(numbers), *self._shape)


@kernel
def choose(outputs: FloatArray, noise: FloatArray, discrete: bool, bounds: FloatArray, action: FloatArray) -> int:
    """Write the action for outputs + noise: the largest, whose index is returned, or each scaled to its bounds."""
    best = 0
    if discrete:
        for i in range(len(noise)):
            if outputs[i] + noise[i] > outputs[best] + noise[best]:
                best = i
        action[0] = bounds[0, 0] + best
    else:
        for i in range(len(noise)):
            low, high = bounds[0, i], bounds[1, i]
            action[i] = min(max(low / 2 + high / 2 + (high / 2 - low / 2) * 2 * (outputs[i] + noise[i]), low), high)
    return best


@kernel
def choose_all(outputs: FloatArray, noise: FloatArray, discrete: bool, bounds: FloatArray, actions: FloatArray) -> None:
    """Apply `choose` to each row."""
    for row in range(len(actions)):
        choose(outputs[row], noise[row], discrete, bounds, actions[row])
