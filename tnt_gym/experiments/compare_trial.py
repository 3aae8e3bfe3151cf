"""One trial: train one agent on one env, and measure it along the way."""

import inspect
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import concatenate, create_empty_array
from numba.core import event

from tnt_gym.experiments.compare_agents import Contender
from tnt_gym.experiments.plugins import adapter_of, find_agent

Env = gym.Env[Any, Any]
_BATCH = 32  # evaluation episodes that an SB3 agent plays at once: its `predict` costs much the same as for one


@dataclass(frozen=True)
class Trial:
    """All that decides a learning curve.

    `agent` is written as for `Contender.parse`, and `agent_settings` go to its plugin. Training lasts for the last of
    the rising `checkpoints`, with an evaluation of `episodes` episodes at each. An evaluation episode is cut off after
    `max_episode_steps`, and its actions are sampled if `stochastic`.
    """

    env: str | EnvSpec
    agent: str
    seed: int
    checkpoints: tuple[int, ...]
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    agent_settings: Mapping[str, Any] = field(default_factory=dict)
    episodes: int = 20
    max_episode_steps: int = 10_000
    stochastic: bool = False

    def __post_init__(self) -> None:
        if not self.checkpoints or (np.diff((0, *self.checkpoints)) <= 0).any():
            raise ValueError(f"checkpoints must be rising numbers of steps, from 1 up, not {self.checkpoints}")
        for name, low in (("seed", 0), ("episodes", 1), ("max_episode_steps", 1)):
            if getattr(self, name) < low:
                raise ValueError(f"{name} must be at least {low}, not {getattr(self, name)}")


class Point(NamedTuple):
    """One evaluation, after this many steps of the training env and this much CPU time of training."""

    steps: int
    cpu_seconds: float
    mean_return: float
    mean_length: float


def train(trial: Trial, until: Callable[[Point], bool] = lambda point: False) -> list[Point]:
    """Return the trial's learning curve, ending early at the first point that satisfies `until`.

    An agent that learns in whole rollouts is evaluated after the update that passes a checkpoint, so a point's `steps`
    may exceed its checkpoint, and one point may serve several. CPU time covers `learn` with the env and wrappers under
    it, and leaves out imports, construction, compiling and evaluation.
    """
    curve: list[Point] = []
    clock = Clock()
    with _set_up(trial) as (agent, counter, test_envs), event.install_listener("numba:compiler_lock", clock):

        def measure() -> int | None:
            """Add a point, and return the next checkpoint, or None at the end."""
            with clock.paused():
                if counter.steps == (curve[-1].steps if curve else 0):
                    raise ValueError(f"{trial.agent} took no step of the env that it was given")
                curve.append(Point(counter.steps, clock.seconds, *_evaluate(agent, test_envs, trial)))
                return None if until(curve[-1]) else next((c for c in trial.checkpoints if c > counter.steps), None)

        clock.start()
        (_learn_at_once if _is_sb3(agent) else _learn_in_slices)(agent, counter, trial, measure)
    return curve


def rehearse(trial: Trial) -> None:
    """Build the trial's envs and agent and evaluate it untrained; raise if they cannot work together."""
    with _set_up(trial) as (agent, _, test_envs):
        _evaluate(agent, test_envs, trial)


class _StepCounter(gym.Wrapper[Any, Any, Any, Any]):
    steps = 0

    def step(self, action: Any) -> Any:
        self.steps += 1
        return self.env.step(action)


class Clock(event.Listener):
    """CPU seconds since `start`, less the pauses. Numba pauses it while it compiles a kernel or loads one from disk."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._pauses = 1
        self._since = 0.0

    def start(self) -> None:
        self.on_end(None)

    def on_start(self, pause: Any) -> None:
        if not self._pauses:
            self.seconds += time.process_time() - self._since
        self._pauses += 1

    def on_end(self, pause: Any) -> None:
        self._pauses -= 1
        self._since = time.process_time()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.on_start(None)
        yield
        self.on_end(None)


@contextmanager
def _set_up(trial: Trial) -> Iterator[tuple[Any, _StepCounter, list[Env]]]:
    """Yield the agent, the count of its training steps, and envs of their own to evaluate it on."""
    contender = Contender.parse(trial.agent)
    plugin = find_agent(contender.name)
    wrap = partial(contender.wrap, seed=trial.seed, adapt=adapter_of(plugin))
    with ExitStack() as envs:

        def make() -> Env:
            return envs.enter_context(gym.make(trial.env, **trial.env_kwargs))

        counter = _StepCounter(make())
        counter.reset(seed=trial.seed)  # for agents that do not seed their env
        env = wrap(counter)
        env.action_space.seed(trial.seed)
        agent = plugin(env, seed=trial.seed, **trial.agent_settings)
        width = min(trial.episodes, _BATCH) if _is_sb3(agent) else 1
        yield agent, counter, [wrap(make(), like=env) for _ in range(width)]


def _is_sb3(agent: Any) -> bool:
    base = sys.modules.get("stable_baselines3.common.base_class")
    return base is not None and isinstance(agent, base.BaseAlgorithm)


def _learn_in_slices(agent: Any, counter: _StepCounter, trial: Trial, measure: Callable[[], int | None]) -> None:
    go_on = {"reset_num_timesteps": False} if "reset_num_timesteps" in inspect.signature(agent.learn).parameters else {}
    checkpoint: int | None = trial.checkpoints[0]
    while checkpoint is not None:
        agent.learn(checkpoint - counter.steps, **go_on)
        checkpoint = measure()


def _learn_at_once(agent: Any, counter: _StepCounter, trial: Trial, measure: Callable[[], int | None]) -> None:
    """Measure an SB3 agent between its rollouts.

    Its schedules, such as DQN's exploration, span one call of `learn`: in slices they would run out in the first.
    """
    from stable_baselines3.common.callbacks import BaseCallback

    class Checkpoints(BaseCallback):
        due: int | None = trial.checkpoints[0]

        def _on_rollout_start(self) -> None:
            if self.due is not None and counter.steps >= self.due:
                self.due = measure()

        def _on_step(self) -> bool:
            return self.due is not None

        _on_training_end = _on_rollout_start

    agent.learn(trial.checkpoints[-1], callback=Checkpoints())


def _evaluate(agent: Any, envs: list[Env], trial: Trial) -> tuple[float, float]:
    """Return the mean return and length of episodes whose seeds are the same at every checkpoint, for every agent."""
    seeds = np.random.SeedSequence(trial.seed, spawn_key=(1,)).generate_state(trial.episodes).tolist()
    total_return, total_steps = 0.0, 0
    for first in range(0, trial.episodes, len(envs)):
        observations = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds[first:], strict=False)]
        playing = list(range(len(observations)))
        state = None
        for step in range(trial.max_episode_steps):
            options = {"episode_start": np.full(len(observations), step == 0), "deterministic": not trial.stochastic}
            actions, state = _predict(agent, envs[0], observations, state=state, **options)
            for i in playing.copy():
                observations[i], reward, terminated, truncated, _ = envs[i].step(actions[i])
                total_return += float(reward)
                total_steps += 1
                if terminated or truncated:
                    playing.remove(i)
            if not playing:
                break
    if not np.isfinite(total_return):
        raise ValueError(f"the rewards of an evaluation sum to {total_return}")
    return total_return / trial.episodes, total_steps / trial.episodes


def _predict(agent: Any, env: Env, observations: list[Any], **options: Any) -> tuple[Any, Any]:
    if _is_sb3(agent):
        batch: Any = create_empty_array(env.observation_space, len(observations))
        return agent.predict(concatenate(env.observation_space, observations, batch), **options)
    action, state = agent.predict(observations[0], **options)
    return [int(action) if isinstance(env.action_space, gym.spaces.Discrete) else action], state
