"""Show how a call of `learn` is going."""

from collections import deque
from collections.abc import Iterator
from statistics import fmean
from typing import Any, Self

_SLICE = 100
_LINE_GAP = 1000
"""The fewest steps between two lines. A long call prints ten."""


class Progress:
    """Yields a call's steps in slices, and between them moves the bar and prints the lines of `verbose`."""

    def __init__(self, agent: Any, steps: int, bar: bool) -> None:
        self.returns: deque[float] = deque(maxlen=100)
        self._agent, self._steps, self._bar = agent, steps, None
        self._first = self._printed = agent.num_timesteps
        if bar:
            from rich import console, progress

            self._bar = progress.Progress(console=console.Console(stderr=True), redirect_stdout=False)
            self._task = self._bar.add_task("learning", total=steps)

    def __enter__(self) -> Self:
        if self._bar is not None:
            self._bar.start()
        return self

    def __iter__(self) -> Iterator[int]:
        for done in range(0, self._steps, _SLICE):
            yield min(_SLICE, self._steps - done)
            self._show(max(_LINE_GAP, self._steps // 10))

    def __exit__(self, *_: Any) -> None:
        self._show(1)
        if self._bar is not None:
            self._bar.stop()

    def _show(self, gap: int) -> None:
        now = self._agent.num_timesteps
        if self._bar is not None:
            self._bar.update(self._task, completed=now - self._first)
        if self._agent.verbose and now - self._printed >= gap:
            self._printed, count = now, len(self.returns)
            scores = f"mean return {fmean(self.returns):.4g} over {count} episodes" if count else "no episode has ended"
            print(f"{now:,} steps: {scores}", flush=True)
