"""How the files here were made, with commit 3c1da94 on the path: `python make.py FOLDER`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "format1"))

import gymnasium as gym
import numpy as np
from make import keep, maze, numbers, said_of, walks

from tnt_agents import BeliefPlanner
from tnt_gym import GrowingTNT

room = gym.make("AliasedRoom-v0", goal=None).unwrapped
bits = np.random.default_rng(0).integers(2, size=(16, 40))
for name, space, walk, steps in (
    ("maze", numbers(2), walks(maze(5)), 3000),
    ("room", room.observation_space, walks(room, lambda walk, rng: walk.observations), 6000),
    ("bits", gym.spaces.MultiBinary(40), walks(maze(4), lambda walk, rng: bits[walk.states]), 1500),
):
    model = GrowingTNT(space, gym.spaces.Discrete(4)).fit(*walk(steps, 0))
    keep(name, model, **said_of(model, *walk(1000, 1)))

agent = BeliefPlanner(gym.make("NoisyMaze-5x5-v0")).learn(3000)
keep(
    "planner",
    agent,
    **said_of(agent.model, *walks(gym.make("NoisyMaze-5x5-v0").unwrapped)(1000, 1)),
    values=agent.action_values,
)
