"""Run independent trials on local cores or on a Dask cluster, with the same results on either."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.externals.loky.process_executor import TerminatedWorkerError
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from threadpoolctl import threadpool_limits

Trial = TypeVar("Trial")
Result = TypeVar("Result")
Tasks = Mapping[int, Callable[[], Any]]
Outcomes = Generator[tuple[int, Any], None, None]

CONNECT_SECONDS = 3
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_ONE_AT_A_TIME = threading.RLock()  # trials in one process would share its CPU clock and random generators


@dataclass(frozen=True)
class Failure:
    """What stands in for the result of a trial that raised, or that took its process down."""

    message: str
    traceback: str = ""


_DIED = Failure("the process that ran the trial died (a crash, or too little memory)")


def run_trials(
    run: Callable[[Trial], Result],
    trials: Sequence[Trial],
    *,
    scheduler: str | None = None,
    jobs: int = -1,
    label: str = "",
) -> list[Result]:
    """Return `[run(trial) for trial in trials]`, computed as by `stream_trials`. A failure raises `RuntimeError`."""
    results = {}
    with closing(stream_trials(run, trials, scheduler=scheduler, jobs=jobs, label=label)) as outcomes:
        for index, outcome in outcomes:
            if isinstance(outcome, Failure):
                raise RuntimeError(f"{trials[index]} failed: {outcome.message}\n{outcome.traceback}")
            results[index] = outcome
    return [results[index] for index in range(len(trials))]


def stream_trials(
    run: Callable[[Trial], Result],
    trials: Sequence[Trial],
    *,
    scheduler: str | None = None,
    jobs: int = -1,
    label: str = "",
) -> Generator[tuple[int, Result | Failure], None, None]:
    """Yield each trial's index with its result or `Failure` as it ends, and show progress on standard error.

    Trials run on the Dask cluster at `scheduler`, or else in `jobs` local processes (-1: one per core; 1: this one).
    Each has a process to itself while it runs, and one BLAS or torch thread. Closing the stream cancels the rest.
    """
    if jobs < 1 and jobs != -1:
        raise ValueError(f"jobs must be at least 1, or -1 for one per core, not {jobs}")
    if not trials:
        return
    tasks = {index: partial(_attempt, run, trial, index) for index, trial in enumerate(trials)}
    with ExitStack() as stack:
        if scheduler is None:
            outcomes = _on_cores(tasks, effective_n_jobs(jobs))
        else:
            outcomes = _on_cluster(tasks, stack.enter_context(connect(scheduler)))
        stack.enter_context(closing(outcomes))
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        console = Console(stderr=True)
        progress = stack.enter_context(Progress(*columns, console=console, refresh_per_second=1, redirect_stdout=False))
        bar = progress.add_task(label or "trials", total=len(trials))
        for done, outcome in enumerate(outcomes, start=1):
            progress.update(bar, advance=1, refresh=True)
            if not console.is_terminal and done < len(trials) and done % -(-len(trials) // 10) == 0:
                console.out(f"{label or 'trials'} {done}/{len(trials)}")  # a log file gets no live bar
            yield outcome


def _attempt(run: Callable[[Any], Any], trial: Any, index: int) -> tuple[int, Any]:
    with _ONE_AT_A_TIME, _one_thread():
        try:
            return index, run(trial)
        except (Exception, SystemExit) as error:
            return index, Failure(f"{type(error).__name__}: {error}", traceback.format_exc())


@contextmanager
def _one_thread() -> Iterator[None]:
    """Hold numerical libraries to one thread: those already loaded, and (by variables) those that a trial loads."""
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        undo.enter_context(threadpool_limits(1))
        for name in _THREAD_VARIABLES:
            undo.callback(os.environ.update, {name: os.environ[name]} if name in os.environ else {})
            undo.callback(os.environ.pop, name)
            os.environ[name] = "1"
        yield


def _on_cores(tasks: Tasks, jobs: int) -> Outcomes:
    """Run tasks through joblib. One dead worker breaks its whole pool, and with it every task under way."""
    pool = partial(Parallel, jobs, return_as="generator_unordered", batch_size=1, backend="loky")
    waiting = dict(tasks)
    while waiting:
        try:
            with _deaf_to_ctrl_c() if jobs > 1 else nullcontext():
                outcomes = pool()(delayed(task)() for task in list(waiting.values()))
            with closing(outcomes):
                for index, outcome in outcomes:
                    del waiting[index]
                    yield index, outcome
        except TerminatedWorkerError:
            suspects = {index: waiting.pop(index) for index in list(waiting)[:jobs]}
            yield from _isolate(suspects, len(tasks) == 1, partial(_on_cores, jobs=jobs))


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes started here ignore Ctrl-C. This one stops them, and the user is spared a traceback from each."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


def connect(address: str) -> Any:
    """Return a Dask client of the scheduler at `address`, or raise `ConnectionError` within seconds."""
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise ValueError('a scheduler needs Dask: run pip install ".[cluster]" in a clone of tnt-gym') from error
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"cannot reach a Dask scheduler at {address!r}: {error}") from error


def _on_cluster(tasks: Tasks, client: Any) -> Outcomes:
    """Run tasks through Dask, which moves those of a lost worker. It gives up on a task after a few such moves."""
    from distributed import KilledWorker, as_completed

    threads = client.nthreads().values()
    if not threads:
        print("Waiting for a worker to join the cluster.", file=sys.stderr)
    elif max(threads) > 1:
        print("A worker runs one trial at a time: start one per core, with --nthreads 1.", file=sys.stderr)
    indices = {client.submit(task, pure=False): index for index, task in tasks.items()}
    suspects = {}
    for future in as_completed(list(indices), loop=client.loop):
        try:
            yield future.result()
        except KilledWorker:
            suspects[indices[future]] = tasks[indices[future]]
        except (CancelledError, OSError) as error:
            raise ConnectionError("lost the connection to the Dask scheduler") from error
        future.release()  # or a worker's death would have its finished trials run again
    yield from _isolate(suspects, len(tasks) == 1, partial(_on_cluster, client=client))


def _isolate(suspects: Tasks, ran_alone: bool, run: Callable[[Tasks], Outcomes]) -> Outcomes:
    """Retry the tasks that were lost with a process, half at a time, until the one that kills it runs alone."""
    if ran_alone:
        yield from ((index, _DIED) for index in suspects)
        return
    for half in filter(None, (list(suspects)[::2], list(suspects)[1::2])):
        yield from run({index: suspects[index] for index in half})
