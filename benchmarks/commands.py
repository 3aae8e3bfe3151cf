"""Import, first compilation and the commands, each in a fresh process."""

import re
from collections.abc import Iterator
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.processes import command, python, run
from benchmarks.report import Table, Target, duration, figure, within

STARTS = {"`import tnt_gym`": python("import tnt_gym"), "`tnt-gym --help`": command("--help")}
HEAVY = ("numba", "scipy", "pygame", "torch", "matplotlib")
_MAKE = "import gymnasium as gym, tnt_gym; env = gym.make('{}'); env.reset(); "
FIRST_CALLS = {
    "A step of a maze": _MAKE.format("NoisyMaze-5x5-v0") + "env.step(0)",
    "`TNT.fit`": _MAKE.format("NoisyMaze-5x5-v0")
    + "tnt_gym.TNT(env.observation_space, env.action_space).fit(*env.walk(100)[:3])",
    "`ActorCritic.learn`": _MAKE.format("DualSensorMotor-v0")
    + "import tnt_agents; tnt_agents.ActorCritic(env).learn(500)",
}
COMMANDS = (
    "learn CartPole-v1",
    "watch NoisyMaze-10x10-v0 --record map.gif",
    "compare NoisyMaze-5x5-v0 --agents planner actor-critic --seeds 2 --steps 2000",
    "reproduce tnt --quick",
)


def measure() -> Iterator[Target | Table]:
    rounds = [[run(start).seconds for start in (python("import gymnasium"), *STARTS.values())] for _ in range(9)]
    base, *times = map(median, zip(*rounds, strict=True))
    for name, seconds in zip(STARTS, times, strict=True):
        measured = f"{figure(seconds / base)}× ({duration(seconds)} against {duration(base)})"
        yield Target(name, "under 1.5× the time of `import gymnasium`", measured, seconds < 1.5 * base)
    traces = "".join(run(start, PYTHONPROFILEIMPORTTIME="1").output for start in STARTS.values())
    loaded = [name for name in HEAVY if re.search(rf"\| +{name}$", traces, re.MULTILINE)]
    yield Target(f"Which of {', '.join(HEAVY)} those two load", "none", ", ".join(loaded) or "none", not loaded)

    cold, warm = _cold_and_warm(command("learn"))
    yield within("`tnt-gym learn`, first run, which compiles", 21, cold)
    yield within("`tnt-gym learn`, later runs", 10, warm)
    yield Table(
        "First calls",
        "A whole process that imports, makes an env and makes the call. The first run has an empty `NUMBA_CACHE_DIR`.",
        ["Call", "First run", "Later runs"],
        [[name, *map(duration, _cold_and_warm(python(code)))] for name, code in FIRST_CALLS.items()],
    )

    rows = []
    for arguments in COMMANDS:
        usage = run(command(arguments))
        rows.append([f"`tnt-gym {arguments}`", duration(usage.seconds), f"{usage.megabytes:,.0f} MB"])
    yield Table(
        "Commands",
        "With the kernels that earlier sections compiled. Memory is the peak of the largest process.",
        ["Command", "Time", "Memory"],
        rows,
    )


def _cold_and_warm(arguments: list[str]) -> list[float]:
    with TemporaryDirectory() as cache:
        return [run(arguments, NUMBA_CACHE_DIR=cache).seconds for _ in range(2)]
