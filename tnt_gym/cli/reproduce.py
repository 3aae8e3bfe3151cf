"""`tnt-gym reproduce`: run one of the experiments in `tnt_gym.reproduce`."""

import argparse
from importlib import import_module
from pathlib import Path
from typing import Any

from tnt_gym.cli.arguments import OUTPUT, add_workers

SUMMARY = "remake the tables and figures of one experiment"
EXPERIMENTS = (
    "tnt",
    "transfer",
    "maze",
    "spaces",
    "limits",
    "sensors",
    "planning",
    "solver",
    "pomdps",
    "control",
    "recordings",
)
_TAKEN_BY = {
    "keep_baselines": ("has no baselines that can be kept", ("planning", "pomdps", "control", "recordings")),
    "files": ("reads no files", ("solver", "pomdps", "recordings")),
    "tasks": ("runs as a whole", ("pomdps", "control", "recordings")),
    "seeds": ("has fixed seeds", ("pomdps", "control", "recordings")),
    "resume": ("runs as a whole", ("pomdps", "control", "recordings")),
}
"""For each option that few experiments take: why the others do not, and those that do."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", choices=EXPERIMENTS)
    add("--out", type=Path, metavar="DIR", help=f"for the files (default: assets/NAME; {OUTPUT}/quick if --quick)")
    add("--quick", action="store_true", help="a small version, to check that it runs")

    def add_special(name: str, text: str, **options: Any) -> None:
        add(_flag(name), default=argparse.SUPPRESS, help=f"for {' and '.join(_TAKEN_BY[name][1])}: {text}", **options)

    add_special("keep_baselines", "keep the saved baselines, and run the rest", action="store_true")
    add_special("files", "also use the .pomdp files, or the recordings, in this folder", type=Path, metavar="DIR")
    add_special("tasks", "run only these tasks, groups or patterns, and keep the others", nargs="+", metavar="NAME")
    add_special("seeds", "the number of seeds on each task", type=int, metavar="N")
    add_special("resume", "keep every saved run, and run the rest", action="store_true")
    add_workers(parser)


def reproduce(experiment: str, *, out: Path | None, quick: bool, **options: Any) -> None:
    """Run the experiment, replacing its results in `out`."""
    for name, (reason, takers) in _TAKEN_BY.items():
        if name in options and experiment not in takers:
            raise ValueError(f"{experiment} {reason}: {_flag(name)} is only for {' and '.join(takers)}")
    out = out or (OUTPUT / "quick" if quick else Path("assets", experiment))
    import_module(f"tnt_gym.reproduce.{experiment}.run").reproduce(out=out, quick=quick, **options)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
