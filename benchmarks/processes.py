"""Time and peak memory of a fresh process."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter
from typing import NamedTuple

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def python(code: str) -> list[str]:
    return [sys.executable, "-c", code]


def command(arguments: str) -> list[str]:
    return [str(Path(sysconfig.get_path("scripts"), "tnt-gym")), *arguments.split()]


def run(arguments: list[str], **environment: str) -> Usage:
    """Run a program in an empty folder. Its peak memory counts from this process's, so keep this one small."""
    with TemporaryDirectory() as folder, TemporaryFile("w+") as log:
        began = perf_counter()
        child = subprocess.Popen(arguments, cwd=folder, env=os.environ | environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = perf_counter() - began, os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if child.returncode:
        raise RuntimeError(f"{arguments} failed:\n{output}")
    return Usage(seconds, usage.ru_maxrss * _RSS_UNIT / 1e6, output)
