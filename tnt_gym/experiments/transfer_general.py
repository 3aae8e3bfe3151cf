"""The default rule, with default settings, on other tasks: two classic ones, and a noisy maze behind the wrapper."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from tnt_gym import TNTObservationWrapper
from tnt_gym.experiments.plugins import find_agent

MAZE = "NoisyMaze-5x5-v0"
EPISODES = {"CartPole-v1": 20, "Pendulum-v1": 100, MAZE: 1000}
TEST_SEED = 10**6


@dataclass(frozen=True)
class GeneralTrial:
    env_id: str
    seed: int
    shortening: int = 1


class TrueMazePlanner:
    """The reference: it filters exactly with the true maze, and acts on belief-weighted expected steps to the goal."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.model = env.unwrapped.true_model()  # type: ignore[attr-defined]
        self.moves = np.array([matrix.toarray() for matrix in self.model.transitions]) * ~self.model.goals
        self.costs = np.zeros(self.moves.shape[:2])
        for _ in range(1000):
            self.costs = 1 + self.moves @ self.costs.min(axis=0)

    def predict(self, observation: Any, state: Any, deterministic: bool) -> tuple[int, Any]:
        """Return the action and, as the state, the prior for the next observation."""
        distances = ((self.model.centres - observation) ** 2).sum(axis=1) / self.model.noise**2
        belief = (self.model.start if state is None else state) * np.exp(-distances / 2)
        action = int((self.costs @ belief).argmin())
        return action, belief @ self.moves[action] / belief.sum()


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
