"""The default rule, with default settings, on other tasks: two classic ones, and a noisy maze behind the wrapper."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from tnt_gym import TNTObservationWrapper
from tnt_gym.experiments.plugins import find_agent
from tnt_gym.reproduce.planning.worlds import informed_policy

MAZE = "NoisyMaze-5x5-v0"
EPISODES = {"CartPole-v1": 20, "Pendulum-v1": 100, MAZE: 1000}
TEST_SEED = 10**6


@dataclass(frozen=True)
class GeneralTrial:
    env_id: str
    seed: int
    shortening: int = 1


class TrueMazePlanner:
    """The reference of the planning experiment, which knows the true maze, with an agent's `predict`."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.policy: Any = informed_policy(env)

    def predict(self, observation: Any, state: Any, deterministic: bool) -> tuple[int, Any]:
        actions, state = self.policy(observation[None], state)
        return int(actions[0]), state


def run(trial: GeneralTrial) -> dict[str, float]:
    """Train for 100,000 steps, and return the mean return and length of new episodes without exploration."""
    episodes = max(1, EPISODES[trial.env_id] // trial.shortening)
    in_maze = trial.env_id == MAZE
    env: Any = gym.make(MAZE, maze_seed=trial.seed) if in_maze else gym.make(trial.env_id)
    reference = {}
    if in_maze:
        reference["planner_length"] = _play(TrueMazePlanner(env), env, episodes)["length"]
        env = TNTObservationWrapper(env, seed=trial.seed)
    agent = find_agent("actor-critic")(env, seed=trial.seed).learn(100_000 // trial.shortening)
    if in_maze:
        env.freeze()
    return {**_play(agent, env, episodes), **reference}


def _play(agent: Any, env: gym.Env[Any, Any], episodes: int) -> dict[str, float]:
    total, steps = 0.0, 0
    for episode in range(episodes):
        observation, _ = env.reset(seed=TEST_SEED + episode)
        state, ended = None, False
        while not ended:
            action, state = agent.predict(observation, state, deterministic=True)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, steps, ended = total + float(reward), steps + 1, terminated or truncated
    return {"return": round(total / episodes, 2), "length": round(steps / episodes, 3)}
