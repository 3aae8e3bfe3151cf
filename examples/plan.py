"""Learn a noisy maze by planning on its map, then send the agent somewhere else without another step of training."""

import gymnasium as gym
import numpy as np

import tnt_gym  # noqa: F401
from tnt_agents import BeliefPlanner

BeliefPlanner(gym.make("NoisyMaze-10x10-v0")).learn(15_000).save("planner.npz")
agent = BeliefPlanner.load("planner.npz")
env = gym.make("NoisyMaze-10x10-v0")


def steps_to(cell: int, start: int) -> int:
    """Play one episode. The true state only tells us when to stop: the agent never sees it."""
    (observation, info), state, steps = env.reset(seed=start, options={"state": start}), None, 0
    while info["state"] != cell and steps < 400:
        action, state = agent.predict(observation, state, deterministic=True)  # `state` carries the belief
        observation, _, _, _, info = env.step(action)
        steps += 1
    return steps


print(f"{np.mean([steps_to(99, start) for start in range(50)]):.1f} steps from the top half to the maze's own goal")
agent.set_goal(np.array([0.5, 9.5], np.float32))
print(f"{np.mean([steps_to(90, start) for start in range(50)]):.1f} steps to the bottom left corner")
