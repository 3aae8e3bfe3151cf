"""`tnt-gym compare`: the command line of `tnt_gym.experiments.compare`."""

import argparse
from pathlib import Path
from typing import Any

from tnt_gym.cli.arguments import OUTPUT, add_env_options, add_force, add_workers, at_least

SUMMARY = "train agents on one env, and compare them by steps and CPU time"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env_id", metavar="ENV_ID", help="a registered Gymnasium id, or MODULE:ID to import MODULE first")
    add(
        "--agents",
        nargs="+",
        required=True,
        metavar="AGENT",
        help="NAME, NAME+stack[:FRAMES] or NAME+tnt[:state|bmu|belief|prototype], as in: planner ppo ppo+stack ppo+tnt",
    )
    add("--seeds", type=at_least(1), default=5, metavar="N", help="trials per agent (default: %(default)s)")
    add("--first-seed", type=at_least(0), default=0, metavar="N", help="seeds count up from it (default: 0)")
    add("--steps", type=at_least(1), default=50_000, metavar="N", help="training steps (default: %(default)s)")
    add("--evaluations", type=at_least(1), default=10, metavar="N", help="points per curve (default: %(default)s)")
    add("--episodes", type=at_least(1), default=20, metavar="N", help="episodes per point (default: %(default)s)")
    add(
        "--max-episode-steps",
        type=at_least(1),
        default=10_000,
        metavar="N",
        help="cut off an evaluation episode that the env has not ended by then (default: %(default)s)",
    )
    add("--stochastic", action="store_true", help="evaluate with sampled actions, not each agent's best")
    add_env_options(parser)
    parser.set_defaults(env_kwargs={})
    add("--out", type=Path, metavar="DIR", help=f"for the files (default: {OUTPUT}/compare-ENV_ID)")
    add_force(parser)
    add_workers(parser)


def compare(**options: Any) -> int:
    """Run the comparison, and return 1 if a trial failed."""
    from tnt_gym.experiments.compare import compare

    return 1 if compare(**options).failures else 0
