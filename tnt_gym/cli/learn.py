"""`tnt-gym learn`: map an env online from a random walk, then score, save and draw the map."""

from __future__ import annotations

import argparse
import re
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

import tnt_gym
from tnt_gym.checks import whole_number
from tnt_gym.cli.arguments import OUTPUT, add_force, add_one_run
from tnt_gym.experiments.outputs import check_outputs, save_output
from tnt_gym.experiments.pages import save_figure

if TYPE_CHECKING:
    from rich.table import Table

    from tnt_gym.arrays import IntArray
    from tnt_gym.envs.finite import FiniteEnv
    from tnt_gym.envs.grid import GridEnv
    from tnt_gym.learners.base import Learner
    from tnt_gym.model.recording import Recording
    from tnt_gym.wrappers.single import TNTObservationWrapper

SUMMARY = "learn a map from a random walk, then score, save and draw it"
SYMBOL_NOISE_LEVELS = (0.0, 0.05, 0.1, 0.2)
TEST_STEPS = 30_000
_MAX_ENDLESS = 400  # cells; one random walk covers a larger maze too unevenly
_EPISODE = 400
_PARTS = 100
_MAX_VALUES = 2**25  # in the observations of the walk that tests the map


class Part(NamedTuple):
    """The totals of one stretch of the walk."""

    steps: int
    nodes: int
    confidence: float
    surprise: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_one_run(parser)
    parser.add_argument("--out", type=Path, default=OUTPUT, metavar="DIR", help="for the files (default: %(default)s)")
    add_force(parser)


def learn(
    env_id: str,
    *,
    steps: int | None,
    layout: str | Path | None,
    seed: int,
    out: Path,
    force: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
) -> None:
    """Train through the wrapper, print a table, and write the model and its picture into `out`."""
    from rich.console import Console

    from tnt_gym.envs.grid import GridEnv
    from tnt_gym.envs.pomdp.env import POMDPEnv
    from tnt_gym.experiments.one_env import env_keywords, steps_to_learn
    from tnt_gym.guard import uninterrupted
    from tnt_gym.rendering.figure import draw_walls

    console = Console(markup=False, highlight=False, emoji=False)
    keywords = env_keywords(env_kwargs, layout)
    with _walking_env(env_id, keywords) as inner:
        steps = steps_to_learn(inner) if steps is None else whole_number("steps", steps, 1)
        name = env_id if layout is None else Path(layout).stem
        if isinstance(inner.unwrapped, POMDPEnv) and isinstance(file := keywords.get("model"), str | Path):
            name += f"-{Path(file).stem}"  # the stem alone could name the very file that is played
        stem = re.sub(r"[^\w.-]", "-", name)
        paths = Path(out, f"{stem}.npz"), Path(out, f"{stem}.png")
        check_outputs(*paths, force=force)
        env = tnt_gym.TNTObservationWrapper(inner, seed=seed)
        model, world = env.model, inner.unwrapped
        assert isinstance(model, tnt_gym.GrowingTNT)
        model_path, parts = None, None
        try:
            try:
                parts = _train(env, steps, seed)
            finally:
                if parts or model.n_nodes:
                    with uninterrupted():  # an unfinished model replaces none, even if forced
                        model_path = save_output(model.save, *paths, force=force and parts is not None)
            summary = f"{name}: {model.n_nodes:,} nodes after {steps:,} random steps"
            if isinstance(world, GridEnv):
                summary += f" among {world.metadata['n_states']:,} cells at noise {_fraction(world.noise)}"
                score = partial(_scores, model, world, seed)
            elif isinstance(world, POMDPEnv):
                summary += f" among {world.metadata['n_states']:,} states"
                score = partial(_pomdp_scores, model, world, seed)
            else:
                score = partial(_progress, parts)
            console.print(summary, soft_wrap=True)
            report = model.report(_new_walk(env, min(steps // 4, TEST_STEPS // 3), seed + 1))
            console.print(score())
            print(f"{report}\n")
        finally:
            if model_path:
                print(f"Model:   {model_path}" + ("" if parts else " (unfinished)"))
        assert model_path is not None
        figure = model.plot()
        if isinstance(world, GridEnv):
            draw_walls(figure, world.scene())
        draw = partial(save_figure, figure=figure, dpi=150)
        print(f"Picture: {save_output(draw, model_path.with_suffix('.png'), force=force)}")


def _walking_env(env_id: str, keywords: dict[str, Any]) -> gym.Env[Any, Any]:
    """Make the env. A grid world loses its goal, and a maze that is hard to cover restarts in random cells."""
    from tnt_gym.envs.grid import GridEnv
    from tnt_gym.experiments.one_env import check_mappable, make_env, make_without_goal

    env = make_without_goal(env_id, **keywords)
    check_mappable(env)
    world = env.unwrapped
    if not isinstance(world, GridEnv) or world.symbols is not None:
        return env
    if "layout" not in keywords and world.metadata["n_states"] <= _MAX_ENDLESS:
        return env
    everywhere = replace(world.layout, starts=tuple(world.reachable_cells().tolist()))
    return make_env(env_id, **{"max_steps": _EPISODE, **keywords, "layout": everywhere, "goal": None})


def _train(env: TNTObservationWrapper, steps: int, seed: int) -> list[Part]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from tnt_gym.experiments.one_env import random_actions

    actions, parts = random_actions(env.action_space, seed), []
    columns = TextColumn("Learning"), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), refresh_per_second=5) as progress:
        task = progress.add_task("", total=steps)
        env.reset(seed=seed)
        for length in np.diff(np.linspace(0, steps, min(steps, _PARTS) + 1, dtype=int)).tolist():
            confidence = surprise = 0.0
            for action in islice(actions, length):
                _, _, terminated, truncated, info = env.step(action)
                confidence += info["tnt"]["confidence"]
                surprise += info["tnt"]["surprise"]
                if terminated or truncated:
                    env.reset()
            parts.append(Part(length, env.model.n_nodes, confidence, surprise))
            progress.update(task, advance=length, description=f"steps, {parts[-1].nodes:,} nodes")
    return parts


def _new_walk(wrapper: TNTObservationWrapper, steps: int, seed: int) -> Recording:
    """Record a random walk that the map does not see."""
    from tnt_gym.experiments.walks import record_walk

    width = wrapper.model.observations.flat_size
    return record_walk(wrapper.env, max(min(steps, _MAX_VALUES // width), 1), seed)


def _names(model: Learner, world: FiniteEnv, seed: int) -> IntArray:
    """Name the nodes after true states, on a new walk at the training noise."""
    from tnt_gym.experiments.scoring import name_nodes

    naming = world.walk(min(max(50_000, 50 * world.metadata["n_states"]), 2_000_000), seed + 2)
    return name_nodes(model.filter(*naming[:3]), naming.states)


def _scores(model: Learner, world: GridEnv, seed: int) -> Table:
    """Test the named nodes on a walk at each noise."""
    from tnt_gym.experiments.scoring import NOISE_LEVELS, accuracy, exact_filter, nearest_cell

    names = _names(model, world, seed)
    table = _table("Noise", "Nearest cell" if world.symbols is None else "Symbol alone", "GrowingTNT", "Ceiling")
    table.title, table.caption = "Steps with the right cell", "The ceiling is given the true world and noise."
    for index, noise in enumerate(NOISE_LEVELS if world.symbols is None else SYMBOL_NOISE_LEVELS):
        world.noise = noise
        walk = world.walk(TEST_STEPS, seed + 3 + index)
        shares = (
            np.mean(nearest_cell(world, walk) == walk.states),
            accuracy(names, model.filter(*walk[:3]), walk.states),
            np.mean(exact_filter(world, walk) == walk.states),
        )
        table.add_row(_fraction(noise), *(f"{100 * share:.1f} %" for share in shares))
    return table


def _pomdp_scores(model: Learner, world: FiniteEnv, seed: int) -> Table:
    """Test the named nodes, and the predictions, on one walk."""
    from tnt_gym.experiments.scoring import accuracy, exact_filter

    walk = world.walk(TEST_STEPS, seed + 3)
    shares = (
        accuracy(_names(model, world, seed), model.filter(*walk[:3]), walk.states),
        np.mean(exact_filter(world, walk) == walk.states),
    )
    table = _table("On a new walk", "GrowingTNT", "Ceiling")
    table.caption = "The ceiling is given the true model."
    table.add_row("Steps with the right state", *(f"{100 * share:.1f} %" for share in shares))
    scores = (each.score(*walk[:3]) for each in (model, world.true_model()))
    table.add_row("Log-likelihood a step, in nats", *(f"{score:z.3f}" for score in scores))
    return table


def _progress(parts: list[Part]) -> Table:
    table = _table("Steps", "Nodes", "Mean confidence", "Mean surprise")
    table.caption = "With no true states there is no accuracy."
    done = 0
    for fifth in np.array_split(np.array(parts), min(len(parts), 5)):
        steps, _, confidence, surprise = fifth.sum(axis=0)
        done += steps
        table.add_row(f"{done:,.0f}", f"{fifth[-1, 1]:,.0f}", f"{confidence / steps:.2f}", f"{surprise / steps:.2f}")
    return table


def _table(*headers: str) -> Table:
    from rich.table import Column, Table

    return Table(*(Column(header, justify="right") for header in headers))


def _fraction(noise: float) -> str:
    return str(Fraction(noise).limit_denominator(100))
