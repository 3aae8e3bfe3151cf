"""`tnt-gym fit`: map a log that the user has, label its rows, and say how good the map is."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tnt_gym
from tnt_gym.cli.arguments import OUTPUT, add_force, at_least
from tnt_gym.experiments.outputs import check_outputs, save_output

if TYPE_CHECKING:
    from tnt_gym.learners.growing.model import GrowingTNT
    from tnt_gym.model.recording import Recording

SUMMARY = "learn a map from a table or a Minari dataset, and label its rows"
_FILES = {"Model": "model.npz", "States": "states.csv", "Nodes": "nodes.csv", "Picture": "states.png"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a CSV, TSV or Parquet file, or the folder or id of a Minari dataset")
    table = parser.add_argument_group("a table's columns, by name or by position from 0").add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
    table("--observations", **several, help="what was seen at each step")
    table("--symbols", **several, help="numbers that stand for symbols; text always does")
    table("--action", **several, help="what was done next")
    table("--reward", metavar="COLUMN", help="what that action earned")
    table("--terminated", metavar="COLUMN", help="whether it ended the episode")
    table("--episode", metavar="COLUMN", help="the same in all rows of an episode")
    table("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',', if the numbers could be read either way")
    add("--groups", type=at_least(1), metavar="K", help="also sort the nodes into K kinds")
    add("--model", type=Path, metavar="FILE", help="label the log with this saved map, and learn nothing")
    add("--seed", type=at_least(0), default=0, metavar="N", help="of the learner (default: 0)")
    add("--out", type=Path, default=OUTPUT, metavar="DIR", help="for the files (default: %(default)s)")
    add_force(parser)


def fit(
    file: str, *, groups: int | None, model: Path | None, seed: int, out: Path, force: bool, **columns: Any
) -> None:
    """Read the log, learn or load a map, write the files into `out`, and print the report."""
    from tnt_gym.experiments.labelled import LabelledLog

    paths = {what: Path(out, name) for what, name in _FILES.items() if what != "Model" or model is None}
    if force and Path(file).exists() and any(path.exists() and path.samefile(file) for path in paths.values()):
        raise ValueError(f"--force would replace {file} itself: choose another --out")
    check_outputs(*paths.values(), force=force)
    saved = None if model is None else _load(model)
    outputs = _Outputs(paths, force)
    try:
        with _progress() as show:
            show("Reading")
            recording = _read(file, saved, columns)
            assert recording.observation_space is not None
            learner = saved or tnt_gym.GrowingTNT(recording.observation_space, recording.action_space, seed=seed)
            if saved is None:
                show("Learning", len(recording.episode_starts), lambda: learner.steps_learned)
                outputs.save("Model", learner.fit(recording).save)
            show("Labelling")
            log = LabelledLog(learner, recording, learner.label(recording), learner.groups(groups) if groups else None)
            outputs.save("States", log.write_states)
            outputs.save("Nodes", log.write_nodes)
            show("Drawing")
            outputs.save("Picture", log.write_picture)
            show("Testing the map")
            report = learner.report(None if saved is None else recording)
        _say(_summary(file, recording, learner))
        if groups and groups > learner.n_nodes:
            _say(f"The map has fewer nodes than the {groups:,} groups asked for, so each node is a group.")
        _say(f"\n{report}\n")
    finally:
        for what, path in outputs.saved.items():
            _say(f"{what + ':':<9}{path}")


class _Outputs:
    """Files that belong together get the same number, if their names are taken."""

    def __init__(self, paths: dict[str, Path], force: bool) -> None:
        self._waiting, self._force = paths.copy(), force
        self.saved: dict[str, Path] = {}

    def save(self, what: str, write: Callable[[Path], None]) -> None:
        wanted = self._waiting.pop(what)
        self.saved[what] = path = save_output(write, wanted, *self._waiting.values(), force=self._force)
        number = path.stem.removeprefix(wanted.stem)
        self._waiting = {other: each.with_stem(each.stem + number) for other, each in self._waiting.items()}


def _load(path: Path) -> GrowingTNT:
    if not isinstance(model := tnt_gym.load(path), tnt_gym.GrowingTNT):
        raise ValueError(f"{path} holds a {type(model).__name__}, and --model takes a GrowingTNT")
    return model


def _read(file: str, model: GrowingTNT | None, columns: dict[str, Any]) -> Recording:
    given = [name for name, value in columns.items() if value is not None]
    if Path(file).is_dir() and given:
        raise ValueError(f"{file} is a folder, and a Minari dataset takes no --{given[0]}")
    if Path(file).is_dir() or not (given or Path(file).exists() or Path(file).suffix):
        return tnt_gym.Recording.from_minari(file)
    return tnt_gym.Recording.from_table(file, **columns, model=model)


@contextmanager
def _progress() -> Iterator[Callable[..., None]]:
    """Give a function that begins the next stage. Warnings are shown as plain lines meanwhile."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    class Polling(Progress):
        def get_renderables(self) -> Any:
            for task in self.tasks:
                if not task.finished and task.fields["done"]:
                    task.completed = min(task.fields["done"](), 0.99 * (task.total or 0))
            return super().get_renderables()

    def show(stage: str, total: int | None = None, done: Callable[[], int] | None = None) -> None:
        for task in progress.task_ids[-1:]:
            progress.update(task, total=1, completed=1)
        if stage:
            progress.add_task(stage, total=total, done=done)

    def warn(message: Any, *where: Any) -> None:
        console.print(f"tnt-gym: warning: {message}", soft_wrap=True)

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Polling(*columns, console=console, refresh_per_second=5) as progress, warnings.catch_warnings():
        warnings.showwarning = warn  # type: ignore[assignment]
        yield show
        show("")


def _summary(file: str, recording: Recording, model: GrowingTNT) -> str:
    """Say how the log was read, so that a wrong column shows at once."""
    counts = (
        (len(recording.episode_starts), "step"),
        (recording.episode_starts.sum(), "episode"),
        (model.n_nodes, "node"),
    )
    lines = ["{}: {} in {}; the map has {}".format(file, *(f"{n:,} {noun}{'s' * int(n != 1)}" for n, noun in counts))]
    legend = recording.legend
    roles = {"Observations": recording.observation_space, "Actions": recording.action_space}
    for (role, space), columns in zip(
        roles.items(), (legend.observations, legend.actions) if legend else ((), ()), strict=True
    ):
        if space is not None and (columns or not legend):
            names = ", ".join(column.title for column in columns[:16])
            lines.append(f"{role}: {names}{' ...' * (len(columns) > 16)}{' as ' * bool(names)}{space}")
    return "\n".join(lines)


def _say(text: str) -> None:
    """A column's name may have letters that the terminal lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
