"""What the wrapper adds to a step of well-known envs, and for each kind and size of space."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from benchmarks.jobs import SEED, Env, compile_wrapper, maze, stepping
from benchmarks.report import Table, Target, duration, within
from benchmarks.timing import OwnTime
from tnt_gym import TNTObservationWrapper
from tnt_gym.model.recording import Walk
from tnt_gym.reproduce.spaces.envs import Camera
from tnt_gym.reproduce.walking import step_costs

_IDS = ("Blackjack-v1", "CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Acrobot-v1", "DualSensorMotor-v0")
ENVS: tuple[tuple[str, Callable[[], Env], float], ...] = (
    *((env_id, partial(gym.make, env_id), 30e-6) for env_id in _IDS),
    ("MiniGrid-FourRooms-v0", partial(gym.make, "minigrid:MiniGrid-FourRooms-v0"), 30e-6),
    ("an env of 84×84×3 images", Camera, 300e-6),
)
"""Each with the most seconds that the wrapper may add."""
SIDE, STEPS = 5, 5000
DIMENSIONS = (2, 10, 100, 1000)
Values = tuple[gym.Space[Any], list[Any]]


class Replay(gym.Env[Any, Any]):
    """Shows recorded observations in order, whatever the actions."""

    def __init__(self, observations: Values, action_space: gym.Space[Any]) -> None:
        (self.observation_space, self._observations), self.action_space = observations, action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._coming = iter(self._observations)
        return next(self._coming), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return next(self._coming), 0.0, False, False, {}


def box(walk: Walk, size: int) -> Values:
    """The noisy position, turned into `size` dimensions that each add noise of their own."""
    rng = np.random.default_rng(SEED)
    turn = np.linalg.qr(rng.normal(size=(size, 2)))[0].T
    values = walk.observations @ turn + rng.normal(0, 0.02, (len(walk.states), size))
    return spaces.Box(-np.inf, np.inf, (size,)), list(values.astype(np.float32))


def discrete(walk: Walk, size: int) -> Values:
    return spaces.Discrete(size), (walk.states * size // SIDE**2).tolist()


def multi_discrete(walk: Walk, size: int) -> Values:
    codes = np.random.default_rng(SEED).integers(5, size=(SIDE**2, size))
    return spaces.MultiDiscrete([5] * size), list(codes[walk.states])


def multi_binary(walk: Walk, size: int) -> Values:
    codes = np.random.default_rng(SEED).integers(2, size=(SIDE**2, size), dtype=np.int8)
    return spaces.MultiBinary(size), list(codes[walk.states])


def pair(walk: Walk, size: int) -> Values:
    (numbers, vectors), (symbol, symbols) = box(walk, size), discrete(walk, SIDE)
    return spaces.Tuple((numbers, symbol)), list(zip(vectors, symbols, strict=True))


def named(walk: Walk, size: int) -> Values:
    (numbers, symbol), values = pair(walk, size)
    return spaces.Dict(place=numbers, row=symbol), [{"place": place, "row": row} for place, row in values]


OBSERVATIONS = (
    ("`Box` of {:,}", box, DIMENSIONS),
    ("`Discrete({})`", discrete, (25, 1000)),
    ("`MultiDiscrete` of {:,}", multi_discrete, DIMENSIONS),
    ("`MultiBinary` of {:,}", multi_binary, (10, 100, 1000)),
    ("`Tuple` of a `Box` of {:,} and a symbol", pair, (2, 1000)),
    ("`Dict` of the same, {:,}", named, (2, 1000)),
)
_DIRECTIONS = np.array([[0, -1], [0, 1], [-1, 0], [1, 0]], np.float32)
_BITS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
ACTIONS = (
    ("`Box` of 2", spaces.Box(-1, 1, (2,)), _DIRECTIONS),
    ("`Box` of 1,000", spaces.Box(-1, 1, (1000,)), np.tile(_DIRECTIONS, 500)),
    ("`MultiDiscrete` of 2", spaces.MultiDiscrete([2, 2]), _BITS),
    ("`MultiBinary` of 2", spaces.MultiBinary(2), _BITS.astype(np.int8)),
)
"""Each with its values for the maze's four moves."""


def measure() -> Iterator[Target | Table]:
    compile_wrapper()
    for name, make, limit in ENVS:
        runs = [step_costs([make(), TNTObservationWrapper(make())], 20_000, SEED) for _ in range(3)]
        added = 1e-6 * median(wrapped - bare for bare, wrapped in runs)
        yield within(f"Added by the wrapper to {name}, learning for 20,000 steps", limit, added)

    walk = maze(SIDE).walk(STEPS + 1, SEED)
    moves = walk.actions[:-1]
    rows = [
        [label.format(size), "`Discrete(4)`", *costs(Replay(observe(walk, size), spaces.Discrete(4)), moves.tolist())]
        for label, observe, sizes in OBSERVATIONS
        for size in sizes
    ]
    rows += [["`Box` of 2", name, *costs(Replay(box(walk, 2), space), list(of[moves]))] for name, space, of in ACTIONS]
    yield Table(
        "Kinds of space",
        f"What `TNTObservationWrapper` adds to a step, on {STEPS:,} steps of a 5×5 maze shown in each space.",
        ["Observation", "Action", "Nodes", "Learning, `bmu`", "Frozen, `bmu`", "`belief`", "`prototype`"],
        rows,
    )


def costs(inner: Replay, actions: list[Any]) -> list[str]:
    """Return the nodes found, and the time added while learning and then frozen with each output."""
    model, cells = None, []
    for output in ("bmu", "bmu", "belief", "prototype"):
        env = TNTObservationWrapper(copy(inner), model, output=output, learn=model is None)
        job = stepping(env, actions=actions if model is None else actions[:1000])
        cells.append(duration(OwnTime(env, env.env).during(job)[0]))
        model = env.model
    return [f"{env.model.n_nodes:,}", *cells]
