"""Learn a maze of your own. For one in a file, pass its path as `layout`."""

import gymnasium as gym

from tnt_gym import TNTObservationWrapper
from tnt_gym.envs import parse_maze

MAZE = """
o---o---o---o---o---o
| S     |           |
o---o   o   o---o   o
|       |   | G     |
o   o---o   o---o---o
|                   |
o---o---o---o---o---o
"""

env = TNTObservationWrapper(gym.make("NoisyMaze-v0", layout=parse_maze(MAZE), max_steps=1000, render_mode="ansi"))
env.reset(seed=0)
env.action_space.seed(0)
print(env.render())
for _ in range(20_000):
    _, _, terminated, truncated, _ = env.step(env.action_space.sample())
    if terminated or truncated:
        env.reset()
print(f"{env.model.n_nodes} nodes for {env.metadata['n_states']} cells")
