"""How much work a map gets, and when: little while its labels are plain, much while it sorts out look-alikes.

Work is budgeted in units of effort that the kernels count, never in seconds, so the model does not depend on the load.
"""

from dataclasses import dataclass
from typing import Any

from tnt_gym.learners.growing.clones.search import PUZZLING, CloneSearch
from tnt_gym.learners.growing.network import Network
from tnt_gym.learners.growing.tape import BLOCK, Tape, n_held
from tnt_gym.learners.growing.transitions import predictability

SETTLED_EFFORT, YOUNG_EFFORT, YOUTH = 60.0, 500.0, 5000.0
"""Effort per new step: always, and on top of that at first, falling to half after `YOUTH` steps."""
MATURE = 90.0
"""The visits that an average node needs before its map gets the settled effort alone."""
RESTLESS_EFFORT, TANGLED_EFFORT = 200.0, 2000.0
"""Further effort while splits find look-alikes: on top of three times the above, or for a small map that overlaps."""
EAGER_EFFORT = 1600.0
"""Further effort for a caller to whom steps are dearer than time."""
CLONING_EFFORT = 10_000.0
"""Effort per new step for a rival made of clones, while there is one."""
SETTLING_EFFORT = 3e8
"""The most that `fit` spends on settling a short tape. A long one gets a third."""
STALL_EFFORT = 4e5
"""The most that the merges of one review spend in a small map, since a step has to wait for them."""
DISTINCT, APART, CLOSE, OVERLAPPING, COINCIDING = 4.5, 2.4, 2.1, 1.7, 0.5
"""Distances between nodes, in units of the noise. In a map of close nodes, any split counts as one into look-alikes."""
ALIASED_HEAT, NOISY_HEAT = (0.3, 0.03), (0.03, 0.005)
"""The chance of a leap at a stirred step and the nats per visit that a merge may lose: where nodes coincide, or not.
Among noisy neighbours, or once most moves are foreseen, many leaps leave patterns that splits take for states."""
PATIENCE, SOLVED = 60, 0.98
"""The most reviews without such a split before the network settles. It takes a third as many if the tape is long,
the nodes do not overlap or this share of the moves is foreseen, and four if the nodes are not close."""
SHORT_TAPE, SMALL_MAP = 40_000, 256
"""Sweeps are cheap up to about so many steps and nodes, so that is when most of a search is done."""
REVIEW_GAP = 8192
"""A review follows a sweep of the tape, a doubling of the data, or this many new steps (more on a long tape)."""


@dataclass
class Progress:
    """What the schedule remembers."""

    reviewed_at: int = 0
    """The time of the last review."""
    reviewed_effort: float = 0.0
    replayed: int = 0
    """Steps replayed since the last review."""
    allowance: float = 0.0
    """The effort that the steps so far have paid for."""
    spacing: float = 0.0
    price: float = 0.0
    """What the dearest merge cost when the map last had to shrink, fading. A split must gain more."""
    overflow: int = 0
    """Reviews for which the map still counts as full."""


class Schedule:
    """The decisions that follow from the present state of a network. It changes nothing."""

    def __init__(self, net: Network, tape: Tape, progress: Progress, search: CloneSearch) -> None:
        self._net, self._tape, self._progress, self._search = net, tape, progress, search
        self._header: Any = net.header[0]

    def mature(self) -> bool:
        """Tell whether replay would change few labels: nodes are apart and well visited, or far apart and proven."""
        header, spacing = self._header, self._progress.spacing
        on_trial = header["n_live"] - header["n_ids"] + header["n_freed"]
        proven = header["grain"] == 1.0 and header["visits"] > 4 * BLOCK and 16 * on_trial < header["n_live"]
        visited = header["visits"] > MATURE * header["n_live"]
        return bool((proven and spacing > DISTINCT) or (visited and spacing > APART))

    def searching(self) -> bool:
        """Tell whether the map is small, its nodes overlap, and splits still find more. That takes many sweeps."""
        overlapping = self._progress.spacing < OVERLAPPING and not len(self._search.vouched)
        return bool(overlapping and self._header["restless"] and self._header["n_live"] < SMALL_MAP)

    def aliased(self) -> bool:
        """Tell whether splits still find nodes that look the same."""
        return bool(self._progress.spacing < 2 * COINCIDING and self._header["restless"])

    def heat(self) -> tuple[float, float]:
        """Return one of the heats above. Any would melt the faint differences between adopted clones."""
        if len(self._search.vouched):
            return 0.0, 0.0
        if self._progress.spacing >= COINCIDING:
            return NOISY_HEAT
        foreseen = self._header["restless"] and predictability(self._net) > PUZZLING
        return (NOISY_HEAT[0], ALIASED_HEAT[1]) if foreseen else ALIASED_HEAT

    def effort_per_step(self, now: int) -> float:
        """Return what each new step pays for labelling and replay."""
        header = self._header
        effort = SETTLED_EFFORT + YOUNG_EFFORT * YOUTH / (YOUTH + now)
        if self._search.round:
            return effort
        if self.searching():
            effort += TANGLED_EFFORT * (0.5 + 1.5 * SHORT_TAPE / (SHORT_TAPE + now))
        elif header["restless"] and not self._progress.overflow:
            effort = 3.0 * effort + RESTLESS_EFFORT
        elif self.mature():
            effort = SETTLED_EFFORT
        elif self._progress.spacing > CLOSE:  # youth also ends with each node's first dozens of visits
            age = max(1.0 + header["visits"] / (12.0 * header["n_live"]), 3.0)
            effort = min(effort, SETTLED_EFFORT + YOUNG_EFFORT / age)
        return min(effort, SETTLED_EFFORT + now)  # a tape of a few steps has little to give

    def settling_effort(self, n_steps: int) -> float:
        """Return what `fit` may spend after a recording of so many steps."""
        return min(2 * TANGLED_EFFORT * n_steps, SETTLING_EFFORT / (1 if self._short() else 3))

    def review_due(self, now: int, eager: bool) -> bool:
        """Tell whether to review. A calm map waits until the data have grown by a sixteenth."""
        gap, swept = now - self._progress.reviewed_at, self._progress.replayed >= n_held(self._tape)
        wanted = eager or gap >= now // 16 or self._header["restless"]
        latest = min(max(REVIEW_GAP, len(self._tape.steps) // 32), max(self._progress.reviewed_at, BLOCK))
        return bool(swept and wanted) or gap >= latest

    def merging_effort(self) -> float:
        """Return what this review may spend on merges: about as much as labelling has since the last."""
        header = self._header
        spent = header["effort"].item() - self._progress.reviewed_effort
        return min(spent * (1.0 if header["restless"] else 1.5) + 5000.0, STALL_EFFORT + 200.0 * int(header["n_live"]))

    def visits_to_examine(self) -> float:
        """Return how many visits this review may look at for splits."""
        visits = max(self._progress.replayed, 4096) * (1.0 if self._header["restless"] else 0.5)
        return min(visits, max(2**17, len(self._tape.steps) // 2))

    def restless_after(self, closest: float) -> int:
        """Return the reviews for which the search goes on, given the least distance within this review's splits."""
        spacing, restless = self._progress.spacing, int(self._header["restless"])
        close = spacing < CLOSE and self._header["grain"] == 1.0
        if closest < (float("inf") if close else COINCIDING):
            return PATIENCE
        unsolved = restless and self._short() and spacing < OVERLAPPING and predictability(self._net) < SOLVED
        return max(restless - (1 if unsolved else 3 if close else 15), 0)

    def _short(self) -> bool:
        return n_held(self._tape) < 2 * SHORT_TAPE
