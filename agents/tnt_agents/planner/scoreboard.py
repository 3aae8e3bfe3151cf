"""What each style of play has earned in training, which is the test of whether the map is any use."""

import numpy as np

from tnt_agents.planner.policy import GREEDY, STYLES, Style
from tnt_gym.arrays import FloatArray

FADING = 4
"""A return from when the map had learned the share x of its steps counts x to this power."""
FEWEST = 3.0
"""Returns, so counted, that a style needs to be compared."""
SIGNIFICANT = 2.0
"""Standard errors."""


class Scoreboard:
    """The mean discounted return of each of the `STYLES`, in which the latest episodes count most.

    Attributes:
        sums: For each style: Σ w, Σ w · return and Σ w · return², with w = (1 + steps learned)^`FADING`.
    """

    def __init__(self) -> None:
        self.sums: FloatArray = np.zeros((len(STYLES), 3))

    def add(self, style: Style, result: float, steps: int) -> None:
        self.sums[STYLES.index(style)] += (1.0 + steps) ** FADING * np.array((1.0, result, result * result))

    def leads(self, steps: int) -> FloatArray:
        """Return by how many standard errors each style beats the greedy one, or NaN if that is not measured."""
        sums = self.sums / (1.0 + steps) ** FADING
        counts = np.where(sums[:, 0] >= FEWEST, sums[:, 0], np.nan)
        means, squares = sums[:, 1:].T / counts
        errors = (np.maximum(squares - means**2, 0.0) + 1e-12 * squares) / (counts - 1.0)
        greedy = STYLES.index(GREEDY)
        return (means - means[greedy]) / np.sqrt(errors + errors[greedy] + 1e-300)

    def best(self, steps: int) -> Style:
        """Return the greedy style, unless some have done significantly better: then the best of those."""
        better = np.flatnonzero(self.leads(steps) > SIGNIFICANT)
        return STYLES[better[(self.sums[better, 1] / self.sums[better, 0]).argmax()]] if len(better) else GREEDY
