"""`tnt-gym reproduce`: run one of the experiments in `tnt_gym.reproduce`."""

import argparse
from importlib import import_module
from pathlib import Path
from typing import Any

from tnt_gym.cli.arguments import OUTPUT, add_workers

SUMMARY = "remake the tables and figures of one experiment"
EXPERIMENTS = ("tnt", "transfer", "maze", "spaces", "limits", "planning", "solver")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", choices=EXPERIMENTS)
    add("--out", type=Path, metavar="DIR", help=f"for the files (default: assets/NAME; {OUTPUT}/quick if --quick)")
    add("--quick", action="store_true", help="a small version, to check that it runs")
    add("--keep-baselines", action="store_true", help="for planning: keep the saved baselines, and run the rest")
    add("--files", type=Path, metavar="DIR", help="for solver: also solve the .pomdp files in this folder")
    add_workers(parser)


def reproduce(experiment: str, *, out: Path | None, quick: bool, keep_baselines: bool, **options: Any) -> None:
    """Run the experiment, replacing its results in `out`."""
    if keep_baselines:
        if experiment != "planning":
            raise ValueError(f"{experiment} has no baselines that can be kept: --keep-baselines is only for planning")
        options["keep_baselines"] = True
    if (files := options.pop("files", None)) is not None:
        if experiment != "solver":
            raise ValueError(f"{experiment} reads no files: --files is only for solver")
        options["files"] = files
    out = out or (OUTPUT / "quick" if quick else Path("assets", experiment))
    import_module(f"tnt_gym.reproduce.{experiment}.run").reproduce(out=out, quick=quick, **options)
