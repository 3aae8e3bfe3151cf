"""`tnt-gym watch`: a random walk or an agent, with the map that it learns, in a window or a GIF."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from rich.console import Console
from rich.progress import Progress

from tnt_gym.checks import whole_number
from tnt_gym.envs.grid import GridEnv
from tnt_gym.experiments.one_env import announcing_compilation, make_env, random_actions, steps_to_learn
from tnt_gym.experiments.plugins import find_agent
from tnt_gym.learners.base import SKIP
from tnt_gym.rendering.gif import write_gif
from tnt_gym.storage.files import atomic_write
from tnt_gym.viewing.viewer import Viewer
from tnt_gym.wrappers.single import TNTObservationWrapper

_LESSON = 200_000  # steps for each call of an agent's `learn`
_LEARNING_FRAMES, _WALKING_FRAMES = 60, 30
_FRAME_MILLISECONDS = 130


def watch(
    env_id: str, *, agent: str | None, layout: str | Path | None, steps: int | None, seed: int, record: Path | None
) -> None:
    """Run until `steps` or until the window is closed. With `record`, write a GIF and open no window."""
    steps = None if steps is None else whole_number("steps", steps, 1)
    if record is not None and Path(record).suffix.lower() != ".gif":
        raise ValueError(f"a recording is a GIF, so its name must end in .gif: {record}")
    make_agent = None if agent is None else find_agent(agent)
    with announcing_compilation(), make_env(env_id, layout, render_mode="rgb_array" if record else "human") as env:
        if "rgb_array" not in env.metadata["render_modes"]:
            raise ValueError(f"{env_id} has no rgb_array mode, so it cannot be watched")
        stage, run = _set_up(env, make_agent, seed)
        with stage:
            if record is None:
                assert stage.viewer.window is not None
                stage.viewer.window.require_display()
                _compile_ahead(env_id, layout)
                stage.last_step = steps
                with suppress(_Finished):
                    run()
            else:
                _record(stage, run, steps or steps_to_learn(env) // 2, Path(record))
                print(f"Recorded {record}")


class _Finished(Exception):
    """Ends a run from inside the env, whichever agent's loop is driving it."""


class _Stage(gym.Wrapper[Any, Any, Any, Any]):
    """What the walker or agent acts on. It keeps the score of episodes, takes frames, and ends the run.

    A step is presented when the next call arrives, because only then has an agent with its own map caught up with it.
    """

    viewer: Viewer

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.last_step: int | None = None
        self.on_step: Callable[[], None] = lambda: None
        self._unpresented = False
        self._episode = [0, 0.0]

    @property
    def steps(self) -> int:
        return self.viewer.record.steps

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._present()
        self._episode = [0, 0.0]
        observation, info = self.env.reset(seed=seed, options=options)
        return self._hand_over(observation, info), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._present()
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._episode[0] += 1
        self._episode[1] += float(reward)
        if (terminated or truncated) and self.viewer.agent is not None:
            self.viewer.record.episode_steps.add(self._episode[0])
            self.viewer.record.episode_returns.add(self._episode[1])
        return self._hand_over(observation, info), reward, terminated, truncated, info

    def close(self) -> None:
        self.viewer.close()

    def _hand_over(self, observation: Any, info: dict[str, Any]) -> Any:
        self._unpresented = True
        self.viewer.agent_input = observation
        return observation

    def _catch_up(self) -> None:
        """Tell the viewer of the last step, unless a wrapper inside already has."""

    def _present(self) -> None:
        if self._unpresented:
            self._unpresented = False
            self._catch_up()
            self.on_step()
            if self.steps == self.last_step or (self.viewer.window is not None and self.viewer.window.dismissed):
                raise _Finished


class _RawStage(_Stage):
    """Gives the agent the env's own observations, while the wrapper inside maps them on the side."""

    def __init__(self, env: TNTObservationWrapper) -> None:
        super().__init__(env)
        self.observation_space = env.env.observation_space

    def _hand_over(self, observation: Any, info: dict[str, Any]) -> Any:
        return super()._hand_over(info["tnt"]["observation"], info)


class _OwnMapStage(_Stage):
    """For an agent that learns a map itself. It stands in for the wrapper as the viewer's subject."""

    learning = True

    @property
    def model(self) -> Any:
        return self.viewer.agent.model

    @property
    def tracker(self) -> Any:
        return self.viewer.agent.tracker

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._present()
        return super().step(self.viewer.steer(action))

    def _catch_up(self) -> None:
        rows = np.zeros((1, self.model.observations.width))
        bmus, _, surprises = self.tracker.step_all(rows, np.array([SKIP]), False)  # repeats its last values
        seen = {"bmu": int(bmus[0]), "surprise": float(surprises[0]), "observation": self.viewer.agent_input}
        self.viewer.observe(self.viewer.agent_input, {"tnt": seen})


def _set_up(env: gym.Env[Any, Any], make_agent: Any, seed: int) -> tuple[_Stage, Callable[[], None]]:
    """Return the stage, and a loop that acts on it until the stage raises `_Finished`."""
    stage: _Stage
    if hasattr(make_agent, "route"):
        stage = _OwnMapStage(env)
        stage.viewer = Viewer(stage)
    else:
        needs_map = make_agent is not None and isinstance(env.unwrapped, GridEnv)
        wrapper = TNTObservationWrapper(env, output="belief" if needs_map else "bmu", seed=seed)
        if wrapper._viewer is None:
            raise ValueError(f"{env.unwrapped} does not report its render mode, so it cannot be watched")
        stage = _Stage(wrapper) if needs_map else _RawStage(wrapper)
        stage.viewer = wrapper._viewer
    if make_agent is None:
        return stage, lambda: _walk(stage, seed)
    stage.viewer.controls.drives = {}  # the agent would learn that its own action had that outcome
    stage.viewer.agent = agent = make_agent(stage, seed=seed)
    return stage, lambda: _teach(agent)


def _walk(stage: _Stage, seed: int) -> None:
    stage.reset(seed=seed)
    for action in random_actions(stage.action_space, seed):
        _, _, terminated, truncated, _ = stage.step(action)
        if terminated or truncated:
            stage.reset()


def _teach(agent: Any) -> None:
    while True:
        agent.learn(_LESSON)


def _compile_ahead(env_id: str, layout: str | Path | None) -> None:
    """Teach and read a throwaway map, so that the window does not hang while the learner compiles."""
    with TNTObservationWrapper(make_env(env_id, layout), output="belief") as env:
        env.reset(seed=0)
        for action in islice(random_actions(env.action_space, 0), 1100):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        env.model.transitions_by_code(0)


def _record(stage: _Stage, run: Callable[[], None], steps: int, path: Path) -> None:
    """Take frames ever further apart while the map grows, and then one for each of the last steps."""
    slow_from = max(steps - _WALKING_FRAMES, 0)
    due = {round(slow_from * share**2.5) for share in np.linspace(0, 1, _LEARNING_FRAMES)}
    due.update(range(slow_from, steps + 1))
    frames: list[Any] = []
    with atomic_write(path) as file, Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("Recording", total=steps)

        def take_frame() -> None:
            if stage.steps in due:
                due.remove(stage.steps)
                frames.append(stage.viewer.render())
                progress.update(task, completed=stage.steps)

        stage.on_step, stage.last_step = take_frame, steps
        with suppress(_Finished):
            run()
        write_gif(file, frames, _FRAME_MILLISECONDS)
