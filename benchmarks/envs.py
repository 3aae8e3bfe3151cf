"""Make, reset, step and render of each env, single and vector."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np

from benchmarks import peers
from benchmarks.jobs import SEED, stepping, vector_stepping
from benchmarks.report import Table, Target, duration, faster
from benchmarks.timing import Job, race
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical
from tnt_gym.model.pomdp import POMDP

MAZE, ROOM, DUAL = "NoisyMaze-20x20-v0", "AliasedRoom-v0", "DualSensorMotor-v0"
RANDOM = "POMDP-v0, on a random model of 60 states"
SINGLE = {**{f"NoisyMaze-{side}x{side}-v0": 3 for side in (5, 10, 20, 50, 100)}, ROOM: 3, DUAL: 2}
"""How many times faster than FrozenLake each env must step."""
COPIES = (1, 16, 1024, 65_536)
_MAX_RENDERED = 16


def random_pomdp(n_states: int = 60, n_actions: int = 5, n_symbols: int = 21, n_outcomes: int = 6) -> POMDP:
    """Return a model with the sizes of Littman's Hallway, in which no outcome and no observation is certain."""
    rng, states = np.random.default_rng(SEED), np.arange(n_states).repeat(n_outcomes)
    outcomes = []
    for _ in range(n_actions):
        targets, chances = rng.integers(n_states, size=len(states)), rng.dirichlet(np.ones(n_outcomes), n_states)
        outcomes.append(Outcomes(states, targets, 1.0 * (targets == 0), targets == 0, chances.ravel()))
    return POMDP(
        gym.spaces.Discrete(n_symbols),
        gym.spaces.Discrete(n_actions),
        outcomes=outcomes,
        start=np.full(n_states, 1 / n_states),
        emissions={"categorical": Categorical(list(rng.dirichlet(np.ones(n_symbols), (n_actions + 1, n_states))))},
    )


def measure() -> Iterator[Target | Table]:
    model = random_pomdp()
    played = stepping(gym.make("POMDP-v0", model=model))
    lake, pomdp, *steps = race(peers.frozen_lake(), played, *(stepping(gym.make(env_id)) for env_id in SINGLE))
    for (env_id, times), step in zip(SINGLE.items(), steps, strict=True):
        yield faster(f"Step of {env_id}", times, peers.FROZEN_LAKE, step, lake)
    yield faster(f"Step of {RANDOM}", 3, peers.FROZEN_LAKE, pomdp, lake)
    yield Table(
        "Single envs",
        "One call on an env from `gym.make`. Their steps are among the targets.",
        ["Env", "`make`", "`reset`", "`render`, rgb_array", "`render`, ansi"],
        [single_row(env_id) for env_id in (*SINGLE, "FrozenLake8x8-v1")],
    )

    ours = [vector_stepping(gym.make_vec(env_id, 1024)) for env_id in (MAZE, ROOM)]
    poles = vector_stepping(gym.make_vec("CartPole-v1", 1024))
    played = vector_stepping(gym.make_vec("POMDP-v0", 1024, model=model))
    *steps, pomdp, cart_pole, rooms = race(*ours, played, poles, peers.four_rooms(1024))
    best, other = sorted([(cart_pole, "Gymnasium's vector CartPole"), (rooms, "gymnax's FourRooms under `scan`")])
    for env_id, step in zip((MAZE, ROOM), steps, strict=True):
        yield faster(f"Step of {env_id}, 1,024 copies", 3, best[1], step, best[0])
    yield faster(f"Step of {RANDOM}, 1,024 copies", 3, "Gymnasium's vector CartPole", pomdp, cart_pole)
    yield Table(
        "Vector envs",
        "The time for each copy in `gym.make_vec`. The grid worlds' target is set against the faster of two peers; "
        f"the slower is {other[1]}, at {duration(other[0])}.",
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
