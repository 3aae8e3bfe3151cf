"""Watch a maze being learned: the world on the left, the map on the right. The keys are listed in the window."""

import gymnasium as gym

from tnt_gym import TNTObservationWrapper

with TNTObservationWrapper(gym.make("NoisyMaze-10x10-v0", goal=None, render_mode="human")) as env:
    env.reset(seed=0)
    for _ in range(1500):  # six seconds; `tnt-gym watch` runs until you close it
        env.step(env.action_space.sample())
    print(f"{env.model.n_nodes} nodes so far")
