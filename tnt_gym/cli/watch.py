"""`tnt-gym watch`: a random walk or an agent, with the map that it learns, in a window or a GIF."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

import tnt_gym
from tnt_gym.checks import whole_number
from tnt_gym.cli.arguments import add_force, add_one_run
from tnt_gym.experiments.outputs import check_outputs, save_output
from tnt_gym.experiments.plugins import adapter_of, find_agent
from tnt_gym.storage.files import atomic_write

if TYPE_CHECKING:
    from tnt_gym.viewing.stage import Stage

SUMMARY = "watch a map being learned, in a window or a GIF"
_LESSON = 200_000  # steps for each call of an agent's `learn`
_LEARNING_FRAMES, _WALKING_FRAMES = 60, 30
_FRAME_MILLISECONDS = 130


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_one_run(parser)
    parser.add_argument("--agent", metavar="NAME", help="an agent to learn and act (default: a random walk)")
    parser.add_argument("--record", type=Path, metavar="FILE.gif", help="write a GIF and open no window")
    add_force(parser)


def watch(
    env_id: str,
    *,
    agent: str | None,
    layout: str | Path | None,
    steps: int | None,
    seed: int,
    record: Path | None,
    force: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
) -> None:
    """Run until `steps` or until the window is closed. With `record`, write a GIF and open no window."""
    from tnt_gym.experiments.one_env import check_mappable, env_keywords, make_env, steps_to_learn

    steps = None if steps is None else whole_number("steps", steps, 1)
    if record is not None and Path(record).suffix.lower() != ".gif":
        raise ValueError(f"a recording is a GIF, so its name must end in .gif: {record}")
    make_agent = None if agent is None else find_agent(agent)
    make = partial(make_env, env_id, **env_keywords(env_kwargs, layout))
    with make(render_mode="rgb_array" if record else "human") as env:
        if "rgb_array" not in env.metadata["render_modes"]:
            raise ValueError(f"{env_id} has no rgb_array mode, so it cannot be watched")
        check_mappable(env)
        if record is not None:
            check_outputs(Path(record), force=force)
        stage, run = _set_up(env, make_agent, seed)
        with stage:
            if record is None:
                assert stage.viewer.window is not None
                stage.viewer.window.require_display()
                _compile_ahead(make(render_mode=None))
                stage.play(run, steps)
            else:
                frames = _take_frames(stage, run, steps or steps_to_learn(env) // 2)
                print(f"Recorded {save_output(partial(_save_gif, frames), Path(record), force=force)}")


def _set_up(env: gym.Env[Any, Any], make_agent: Any, seed: int) -> tuple[Stage, Callable[[], None]]:
    """Return the stage, and a loop that acts on it until the stage ends it."""
    from tnt_gym.envs.finite import FiniteEnv
    from tnt_gym.viewing.stage import OwnMapStage, RawStage, Stage
    from tnt_gym.viewing.viewer import Viewer

    stage: Stage
    if hasattr(make_agent, "route"):
        stage = OwnMapStage(env)
        stage.viewer = Viewer(stage)
    else:
        needs_map = make_agent is not None and isinstance(env.unwrapped, FiniteEnv)
        wrapper = tnt_gym.TNTObservationWrapper(env, output="belief" if needs_map else "bmu", seed=seed)
        if wrapper._viewer is None:
            raise ValueError(f"{env.unwrapped} does not report its render mode, so it cannot be watched")
        stage = Stage(wrapper) if needs_map else RawStage(wrapper)
        stage.viewer = wrapper._viewer
    if make_agent is None:
        return stage, lambda: _walk(stage, seed)
    stage.viewer.controls.drives = {}  # the agent would learn that its own action had that outcome
    stage.viewer.agent = agent = make_agent(adapter_of(make_agent)(stage), seed=seed)
    return stage, lambda: _teach(agent)


def _walk(stage: Stage, seed: int) -> None:
    from tnt_gym.experiments.one_env import random_actions

    stage.reset(seed=seed)
    for action in random_actions(stage.action_space, seed):
        _, _, terminated, truncated, _ = stage.step(action)
        if terminated or truncated:
            stage.reset()


def _teach(agent: Any) -> None:
    while True:
        agent.learn(_LESSON)


def _compile_ahead(spare: gym.Env[Any, Any]) -> None:
    """Teach and read a throwaway map, so that the window does not hang while the learner compiles."""
    from tnt_gym.experiments.one_env import random_actions

    with tnt_gym.TNTObservationWrapper(spare, output="belief") as env:
        env.reset(seed=0)
        for action in islice(random_actions(env.action_space, 0), 1100):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        env.model.transitions_by_code(0)


def _take_frames(stage: Stage, run: Callable[[], None], steps: int) -> list[Any]:
    """Take frames ever further apart while the map grows, and then one for each of the last steps."""
    from rich.console import Console
    from rich.progress import Progress

    slow_from = max(steps - _WALKING_FRAMES, 0)
    due = {round(slow_from * share**2.5) for share in np.linspace(0, 1, _LEARNING_FRAMES)}
    due.update(range(slow_from, steps + 1))
    frames: list[Any] = []
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("Recording", total=steps)

        def take_frame() -> None:
            if stage.steps in due:
                due.remove(stage.steps)
                frames.append(stage.viewer.render())
                progress.update(task, completed=stage.steps)

        stage.on_step = take_frame
        stage.play(run, steps)
    return frames


def _save_gif(frames: list[Any], path: Path) -> None:
    from tnt_gym.rendering.gif import write_gif

    with atomic_write(path) as file:
        write_gif(file, frames, _FRAME_MILLISECONDS)
