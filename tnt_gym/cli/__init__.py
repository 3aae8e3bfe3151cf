"""The `tnt-gym` command. Only arguments live here; each command's module is imported when it runs."""

import argparse
import ast
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

DEFAULT_ENV = "NoisyMaze-20x20-v0"
OUTPUT = Path("tnt-output")
EXPERIMENTS = ("tnt", "transfer", "maze", "spaces", "limits", "planning")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 0, 1 after an error or a failed trial, 130 after Ctrl-C."""
    arguments = vars(_parser().parse_args(argv))
    command = arguments.pop("command")
    module = {"compare": "experiments.compare"}.get(command, f"cli.{command}")
    if claim := arguments.pop("experiment", None):
        module = f"reproduce.{claim}.run"
        arguments["out"] = arguments["out"] or (OUTPUT / "quick" if arguments["quick"] else Path("assets", claim))
    try:
        outcome = getattr(import_module(f"tnt_gym.{module}"), command)(**arguments)
    except (ValueError, OSError) as error:
        print(f"tnt-gym: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tnt-gym: interrupted", file=sys.stderr)
        return 130
    return 1 if command == "compare" and outcome.failures else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tnt-gym", description="Learn the hidden states of a noisy environment.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_arguments in (
        ("learn", "learn a map from a random walk, then score, save and draw it", _learn),
        ("watch", "watch a map being learned, in a window or a GIF", _watch),
        ("compare", "train agents on one env, and compare them by steps and CPU time", _compare),
        ("reproduce", "remake the tables and figures of one experiment", _reproduce),
    ):
        add_arguments(commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."))
    return parser


def _learn(parser: argparse.ArgumentParser) -> None:
    _one_run(parser)
    parser.add_argument("--out", type=Path, default=OUTPUT, metavar="DIR", help="for the files (default: %(default)s)")


def _watch(parser: argparse.ArgumentParser) -> None:
    _one_run(parser)
    parser.add_argument("--agent", metavar="NAME", help="an agent to learn and act (default: a random walk)")
    parser.add_argument("--record", type=Path, metavar="FILE.gif", help="write a GIF and open no window")


def _compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env_id", metavar="ENV_ID", help="a registered Gymnasium id, or MODULE:ID to import MODULE first")
    add(
        "--agents",
        nargs="+",
        required=True,
        metavar="AGENT",
        help="NAME, NAME+stack[:FRAMES] or NAME+tnt[:bmu|belief|prototype], as in: planner ppo ppo+stack ppo+tnt",
    )
    add("--seeds", type=_at_least(1), default=5, metavar="N", help="trials per agent (default: %(default)s)")
    add("--first-seed", type=_at_least(0), default=0, metavar="N", help="seeds count up from it (default: 0)")
    add("--steps", type=_at_least(1), default=50_000, metavar="N", help="training steps (default: %(default)s)")
    add("--evaluations", type=_at_least(1), default=10, metavar="N", help="points per curve (default: %(default)s)")
    add("--episodes", type=_at_least(1), default=20, metavar="N", help="episodes per point (default: %(default)s)")
    add(
        "--max-episode-steps",
        type=_at_least(1),
        default=10_000,
        metavar="N",
        help="cut off an evaluation episode that the env has not ended by then (default: %(default)s)",
    )
    add("--stochastic", action="store_true", help="evaluate with sampled actions, not each agent's best")
    add("--env-kwargs", nargs="+", action=_Keywords, default={}, metavar="KEY=VALUE", help="passed to gymnasium.make")
    _layout(parser)
    add("--out", type=Path, metavar="DIR", help=f"for the files (default: {OUTPUT}/compare-ENV_ID)")
    _workers(parser)


def _reproduce(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", choices=EXPERIMENTS)
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"for the files (default: assets/NAME; {OUTPUT}/quick if --quick)",
    )
    add("--quick", action="store_true", help="a small version, to check that it runs")
    _workers(parser)


def _one_run(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env_id", nargs="?", default=DEFAULT_ENV, metavar="ENV_ID", help="a Gymnasium id (default: %(default)s)")
    add("--steps", type=_at_least(1), metavar="N", help="how many steps to take")
    _layout(parser)
    add("--seed", type=_at_least(0), default=0, metavar="N", help="for every random choice (default: 0)")


def _layout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layout", type=Path, metavar="FILE", help="a maze file: thin-wall text or a MovingAI grid")


def _workers(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")
    where.add_argument("--jobs", type=int, default=-1, metavar="N", help="local processes (default: one per core)")


def _at_least(low: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be at least {low}, not {text}")
        return int(text)

    return integer


class _Keywords(argparse.Action):
    """Collects KEY=VALUE pairs. A value is a Python literal, `true` or `false`, or else text."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        keywords = dict(getattr(namespace, self.dest))
        for pair in values:
            key, equals, text = pair.partition("=")
            if not (equals and key.isidentifier()):
                raise argparse.ArgumentError(self, f"expected KEY=VALUE, not {pair!r}")
            try:
                keywords[key] = ast.literal_eval(text)
            except (ValueError, SyntaxError):
                keywords[key] = {"true": True, "false": False}.get(text, text)  # the text "false" would count as true
        setattr(namespace, self.dest, keywords)
