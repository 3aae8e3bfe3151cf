"""What the viewer remembers of a run, in bounded memory."""

from collections import defaultdict, deque
from typing import Any

from tnt_gym.rendering.moment import Curve

_MAX_POINTS = 160
_MAX_VOTES = 40  # then all are halved, so that an id that passes to another state soon takes its name
_SIGHTINGS = 60


class Series:
    """A running mean, and its history over equal spans, which double in length as the stream grows."""

    def __init__(self, span: int, memory: int) -> None:
        self.recent = 0.0
        """The mean of about the last `memory` numbers."""
        self.count = 0
        self._span, self._memory = span, memory
        self._means: list[float] = []
        self._total = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.recent += (value - self.recent) / min(self.count, self._memory)
        self._total += self.recent
        if self.count % self._span == 0:
            means = self._means
            means.append(self._total / self._span)
            self._total = 0.0
            if len(means) == _MAX_POINTS:
                self._means = [(a + b) / 2 for a, b in zip(means[::2], means[1::2], strict=True)]
                self._span *= 2

    def points(self) -> list[float]:
        return [*self._means, self.recent]


class Record:
    """Recent sightings and the curves. True states serve for scoring only."""

    def __init__(self) -> None:
        self.steps = 0
        self.observations = 0
        """One for each step and each reset."""
        self.bmu = 0
        self.sightings: deque[tuple[int, Any]] = deque(maxlen=_SIGHTINGS)
        self.accuracy, self.surprise = Series(8, 300), Series(8, 300)
        self.episode_steps, self.episode_returns = Series(1, 20), Series(1, 20)
        """Filled by whoever runs an agent."""
        self._nodes = Series(1, 1)
        self._names: dict[int, int] = {}
        self._votes: defaultdict[int, dict[int, int]] = defaultdict(dict)  # by node, then by state

    def add(self, bmu: int, surprise: float, sighting: tuple[int, Any] | None, model: Any) -> None:
        """Note an observation. `sighting` is the true state and the raw observation, where the state is known."""
        if self.observations % 64 == 0:
            self._nodes.add(model.n_nodes)
        self.observations += 1
        self.bmu = bmu
        self.surprise.add(surprise)
        if sighting is not None:
            self.sightings.append(sighting)
            self.accuracy.add(self._vote(bmu, sighting[0]))

    def curves(self, model: Any) -> list[Curve]:
        curves = [
            Curve("nodes", f"{model.n_nodes:,}", [*self._nodes.points()[:-1], model.n_nodes]),
            Curve("surprise", f"{self.surprise.recent:.2f}", self.surprise.points()),
        ]
        if self.accuracy.count:
            curves.insert(0, Curve("accuracy", f"{self.accuracy.recent:.0%}", self.accuracy.points(), share=True))
        for name, series in (("episode steps", self.episode_steps), ("return", self.episode_returns)):
            if series.count:
                curves.append(Curve(name, f"{series.recent:.{2 if abs(series.recent) < 10 else 0}f}", series.points()))
        return curves

    def _vote(self, bmu: int, state: int) -> bool:
        """Return whether earlier steps had named the node after this state, and count this step's vote."""
        name, votes = self._names.get(bmu, state), self._votes[bmu]
        right = name == state and bool(votes)
        votes[state] = votes.get(state, 0) + 1
        if votes[state] >= votes.get(name, 0):
            self._names[bmu] = state
        if votes[state] == _MAX_VOTES:
            self._votes[bmu] = {other: count // 2 for other, count in votes.items() if count > 1}
        return right
