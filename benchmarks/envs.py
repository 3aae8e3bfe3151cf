"""Make, reset, step and render of each env, single and vector."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym

from benchmarks import peers
from benchmarks.jobs import stepping, vector_stepping
from benchmarks.report import Table, Target, duration, faster
from benchmarks.timing import Job, race

MAZE, ROOM, DUAL = "NoisyMaze-20x20-v0", "AliasedRoom-v0", "DualSensorMotor-v0"
SINGLE = {**{f"NoisyMaze-{side}x{side}-v0": 3 for side in (5, 10, 20, 50, 100)}, ROOM: 3, DUAL: 2}
"""How many times faster than FrozenLake each env must step."""
COPIES = (1, 16, 1024, 65_536)
_MAX_RENDERED = 16


def measure() -> Iterator[Target | Table]:
    lake, *steps = race(peers.frozen_lake(), *(stepping(gym.make(env_id)) for env_id in SINGLE))
    for (env_id, times), step in zip(SINGLE.items(), steps, strict=True):
        yield faster(f"Step of {env_id}", times, peers.FROZEN_LAKE, step, lake)
    yield Table(
        "Single envs",
        "One call on an env from `gym.make`. Their steps are among the targets.",
        ["Env", "`make`", "`reset`", "`render`, rgb_array", "`render`, ansi"],
        [single_row(env_id) for env_id in (*SINGLE, "FrozenLake8x8-v1")],
    )

    ours = [vector_stepping(gym.make_vec(env_id, 1024)) for env_id in (MAZE, ROOM)]
    poles = vector_stepping(gym.make_vec("CartPole-v1", 1024))
    *steps, cart_pole, rooms = race(*ours, poles, peers.four_rooms(1024))
    best, other = sorted([(cart_pole, "Gymnasium's vector CartPole"), (rooms, "gymnax's FourRooms under `scan`")])
    for env_id, step in zip((MAZE, ROOM), steps, strict=True):
        yield faster(f"Step of {env_id}, 1,024 copies", 3, best[1], step, best[0])
    yield Table(
        "Vector envs",
        "The time for each copy in `gym.make_vec`. The target is set against the faster of two peers; the slower is "
        f"{other[1]}, at {duration(other[0])}.",
        ["Env", "Copies", "`reset`", "`step`", "`render`"],
        [vector_row(env_id, copies) for env_id in (MAZE, ROOM, DUAL, "CartPole-v1") for copies in COPIES],
    )


def single_row(env_id: str) -> list[str]:
    env = gym.make(env_id)
    cells = [duration(seconds) for seconds in race(Job(partial(gym.make, env_id)), Job(env.reset))]
    for mode in ("rgb_array", "ansi"):
        if mode not in env.metadata["render_modes"]:
            cells.append("–")
            continue
        drawn = gym.make(env_id, render_mode=mode)
        drawn.reset(seed=0)
        cells.append(duration(*race(Job(drawn.render))))
    return [env_id, *cells]


def vector_row(env_id: str, copies: int) -> list[str]:
    envs = gym.make_vec(env_id, copies, render_mode="rgb_array")
    jobs = [Job(envs.reset, copies), vector_stepping(envs), Job(envs.render, copies)]
    cells = [duration(seconds) for seconds in race(*jobs[: 3 if copies <= _MAX_RENDERED else 2])]
    return [env_id, f"{copies:,}", *cells, "–"][:5]
