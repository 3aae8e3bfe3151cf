"""The `tnt-gym` command.

Each command's module holds its `SUMMARY`, `add_arguments`, and a function of its own name, which may return an exit
status. They import what is heavy inside their functions, so that `--help` answers at once.
"""

import argparse
import sys
from collections.abc import Sequence

from tnt_gym.cli import compare, fit, learn, reproduce, watch

COMMANDS = {"learn": learn, "fit": fit, "watch": watch, "compare": compare, "reproduce": reproduce}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 0, 1 after an error or a failed trial, 130 after Ctrl-C."""
    arguments = vars(_parser().parse_args(argv))
    name = arguments.pop("command")
    try:
        return getattr(COMMANDS[name], name)(**arguments) or 0
    except (ValueError, OSError) as error:
        print(f"tnt-gym: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tnt-gym: interrupted", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tnt-gym", description="Learn the hidden states of a noisy environment.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = command.SUMMARY
        command.add_arguments(
            commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        )
    return parser
