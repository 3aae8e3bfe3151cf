"""How much a solver may do: counted work, so that runs repeat, or CPU time."""

import time
from collections.abc import Callable
from typing import Any

from numba import typeof

QUANTUM = 2e6
"""The work that a kernel does before it asks the budget again. A unit takes about a nanosecond."""


class Budget:
    """An allowance of `work`, or of `seconds` on this thread's CPU clock."""

    def __init__(self, *, work: float = 0.0, seconds: float | None = None) -> None:
        self._timed, self._total = seconds is not None, work if seconds is None else seconds
        self._work, self._origin = 0.0, time.thread_time()

    @property
    def spent(self) -> float:
        """The share that is gone."""
        return (time.thread_time() - self._origin if self._timed else self._work) / self._total

    def charge(self, work: float) -> None:
        self._work += work

    def compiled(self, kernel: Any, *arguments: Any) -> Callable[..., Any]:
        """Compile a kernel for these arguments, with the clock stopped."""
        if not kernel.signatures:
            started = time.thread_time()
            kernel.compile(tuple(map(typeof, arguments)))
            self._origin += time.thread_time() - started
        return kernel

    def run(self, kernel: Any, *arguments: Any) -> None:
        """Call a kernel that returns the work that it did."""
        self.charge(self.compiled(kernel, *arguments)(*arguments))
