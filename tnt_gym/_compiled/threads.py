"""Share a large batch among the cores. Each call starts its own threads, so it works the same in a forked child."""

import os
from _thread import LockType, start_new_thread
from collections.abc import Callable
from contextlib import suppress
from threading import Lock

from numba import config

_CHUNKS_A_THREAD = 2  # with less work than this, a thread does not repay its start


def n_cores() -> int:
    """Count the cores that this process may run on now, up to `NUMBA_NUM_THREADS`."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def share_out(work: Callable[[slice], object], length: int, chunk: int) -> None:
    """Call `work` on slices that cover `range(length)` once. It must be free to run on several at a time.

    `chunk` items should take about half a millisecond. Each thread takes the next chunk when it is ready for one, so
    a busy core holds up little.
    """
    n_threads = length // (_CHUNKS_A_THREAD * chunk)
    if n_threads < 2 or (n_threads := min(n_threads, n_cores())) < 2:
        work(slice(0, length))
        return
    starts = iter(range(0, length, chunk))
    errors: list[BaseException] = []

    def take_chunks(working: LockType) -> None:
        with working:
            try:
                for start in starts:
                    work(slice(start, min(start + chunk, length)))
            except BaseException as error:
                errors.append(error)
                list(starts)  # leaves none for the others

    locks = [Lock() for _ in range(n_threads)]
    for lock in locks[1:]:
        with suppress(RuntimeError):  # the system allows no more threads, so the others do the work
            start_new_thread(take_chunks, (lock,))  # `Thread.start` would wait for a busy core to run it
    take_chunks(locks[0])
    for lock in locks[1:]:
        lock.acquire()  # a thread that has yet to start will find no chunk left
        lock.release()
    if errors:
        raise errors[0]
