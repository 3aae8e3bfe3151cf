"""The arguments that several commands take."""

import argparse
import ast
from collections.abc import Callable
from pathlib import Path
from typing import Any

DEFAULT_ENV = "NoisyMaze-20x20-v0"
OUTPUT = Path("tnt-output")


def add_one_run(parser: argparse.ArgumentParser) -> None:
    """Add the env, the steps and the seed of a command that makes one run."""
    add = parser.add_argument
    add("env_id", nargs="?", default=DEFAULT_ENV, metavar="ENV_ID", help="a Gymnasium id (default: %(default)s)")
    add("--steps", type=at_least(1), metavar="N", help="how many steps to take")
    add_env_options(parser)
    add("--seed", type=at_least(0), default=0, metavar="N", help="for every random choice (default: 0)")


def add_env_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layout", type=Path, metavar="FILE", help="a maze file: thin-wall text or a MovingAI grid")
    parser.add_argument(
        "--env-kwargs",
        nargs="+",
        action=_Keywords,
        default=argparse.SUPPRESS,
        metavar="KEY=VALUE",
        help="passed to gymnasium.make, as in: noise=0.5, or for POMDP-v0 model=FILE",
    )


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace an earlier result (default: take the next free name)"
    )


def add_workers(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")
    where.add_argument("--jobs", type=int, default=-1, metavar="N", help="local processes (default: one per core)")


def at_least(low: int) -> Callable[[str], int]:
    """Return the type of an argument that is a whole number from `low` up."""

    def integer(text: str) -> int:
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be at least {low}, not {text}")
        return int(text)

    return integer


class _Keywords(argparse.Action):
    """Collects KEY=VALUE pairs. A value is a Python literal, `true` or `false`, or else text."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        keywords = dict(getattr(namespace, self.dest, {}))
        for pair in values:
            key, equals, text = pair.partition("=")
            if not (equals and key.isidentifier()):
                raise argparse.ArgumentError(self, f"expected KEY=VALUE, not {pair!r}")
            try:
                keywords[key] = ast.literal_eval(text)
            except (ValueError, SyntaxError):
                keywords[key] = {"true": True, "false": False}.get(text, text)  # the text "false" would count as true
        setattr(namespace, self.dest, keywords)
