"""`tnt-gym reproduce spaces`: the wrapper on tabular, continuous and high-dimensional envs."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tnt_gym.reproduce.measuring import Trial
from tnt_gym.reproduce.spaces.envs import IMAGES, compare_with_table, predict_next, wrap_and_check
from tnt_gym.reproduce.targets import Case, Section, Target, measure_cases, publish, save
from tnt_gym.reproduce.worlds import TAXI
from tnt_gym.storage.files import check_writable

_TABULAR = ("FrozenLake8x8-v1", TAXI, "CliffWalking-v1")
_CONTINUOUS = ("CartPole-v1", "Pendulum-v1", "MountainCar-v0")
_MINIGRID = ["minigrid:MiniGrid-FourRooms-v0"] if find_spec("minigrid") else []
_PLAIN = "2 dimensions"

CLEAN = Section(
    "Tabular envs",
    "Online for 100,000 steps, and compared with all the steps that the map reflects (the latest few wait for a full "
    "block). A transition's frequency is beyond sampling error if it is outside its binomial interval around the "
    "env's own table; true frequencies stay inside all the intervals in 99.9 % of walks. The interval of an "
    "impossible transition is zero alone, which the smoothed `transitions` cannot meet: the last row says by how much.",
    [
        Case(
            env_id,
            Trial("toy text", 100_000, {"env_id": env_id, "noise": 0.0}),
            (
                Target("nodes"),
                *(Target(name, 0, 0, every_seed=True) for name in ("uncovered", "spare", "unlikely")),
                Target("smoothing"),
            ),
            n_seeds=10,
            measure=compare_with_table,
        )
        for env_id in _TABULAR
    ],
)
NOISY = Section(
    "Tabular envs with wrong observations",
    "Online for 200,000 steps, with 15 % of the observations replaced at random.",
    [
        Case(
            f"{env_id}, 15 % replaced",
            Trial("toy text", 200_000, {"env_id": env_id, "noise": 0.15}),
            (Target("ceiling"), Target("gap", most=3), Target("nodes")),
            n_seeds=3,
        )
        for env_id in _TABULAR
    ],
)
ANY_ENV = Section(
    "Envs of every kind",
    "Online for 20,000 steps. An output is invalid if it is outside its space, or is a belief that does not sum to 1. "
    "Nodes in use are live and have won a step. The time that the wrapper adds is in [speed.md](../../docs/speed.md)."
    + ("" if _MINIGRID else " MiniGrid is left out, since it is not installed."),
    [
        Case(
            f"{env_id.split(':')[-1]}, wrapped",
            Trial(env_id, 20_000),
            (
                Target("invalid", 0, 0, every_seed=True),
                Target("used", least=10, every_seed=True),
            ),
            n_seeds=3,
            measure=wrap_and_check,
        )
        for env_id in ("Blackjack-v1", *_CONTINUOUS, "Acrobot-v1", *_MINIGRID, "DualSensorMotor-v0", IMAGES)
    ],
)
PREDICTION = Section(
    "Predicting the next observation",
    "Online for 20,000 steps, then `transitions(action) @ prototypes` at the best matching unit, on 20,000 steps of "
    "new episodes. The baseline has as many centres, from greedy k-means++ and Lloyd's iterations on the same "
    "observations, standardised, and counts its transitions under the same action codes; an untried action falls back "
    "on the counts under all actions. Errors are in standard deviations of each dimension.",
    [
        Case(
            f"{env_id}, held out",
            Trial(env_id, 20_000),
            (Target("nodes"), Target("error_ratio", most=1), Target("raw_error_ratio")),
            n_seeds=10,
            measure=predict_next,
        )
        for env_id in _CONTINUOUS
    ],
)
MIXED = Section(
    "A maze in 64 dimensions",
    "A 10×10 maze, online for 50,000 steps. Either its position is turned into 64 dimensions that each get noise 1/3, "
    "or its noisy position is mixed into them by a random matrix. Neither changes the ceiling.",
    [
        Case(_PLAIN, Trial("maze", 50_000), (Target("right"),), n_seeds=3),
        *(
            Case(
                f"64 dimensions, {'each with its own noise' if own_noise else 'sharing the noise'}",
                Trial("mixed maze", 50_000, {"dimensions": 64, "own_noise": own_noise}),
                (Target("right"), Target("loss", most=2)),
                n_seeds=3,
            )
            for own_noise in (True, False)
        ),
    ],
)
EMBEDDED = Section(
    "A maze of unrelated vectors",
    "Each of the 400 cells of a 20×20 maze shows a standard normal vector of its own, with noise 1/3 in every "
    "dimension, so neighbours look no more alike than other cells. Online for 100,000 steps.",
    [
        Case(
            f"Vectors of {dimensions}",
            Trial("embedded maze", 100_000, {"dimensions": dimensions}),
            (Target("ceiling"), Target("gap", most=2), Target("nodes")),
            n_seeds=5,
        )
        for dimensions in (8, 24, 100)
    ],
)
SECTIONS = [CLEAN, NOISY, ANY_ENV, PREDICTION, MIXED, EMBEDDED]


def reproduce(out: Path, *, quick: bool, scheduler: str | None, jobs: int) -> None:
    """Write spaces.json, and from it spaces.md."""
    check_writable(out / "spaces.json", out / "spaces.md")
    results = measure_cases(SECTIONS, quick=quick, scheduler=scheduler, jobs=jobs)
    for case in MIXED.cases[1:]:
        results[case.name]["loss"] = np.subtract(results[_PLAIN]["right"], results[case.name]["right"]).round(4)
    save(out / "spaces.json", SECTIONS, results, quick=quick, cluster=scheduler is not None)
    publish(out / "spaces.json", "GrowingTNT on other envs and spaces")
