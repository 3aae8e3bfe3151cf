"""Learn a map, save it, and use it frozen on the same maze with a noisier sensor."""

import gymnasium as gym
import numpy as np

from tnt_gym import TNTObservationWrapper, load

env = TNTObservationWrapper(gym.make("NoisyMaze-5x5-v0", goal=None))
env.action_space.seed(0)
env.reset(seed=0)
for _ in range(10_000):
    env.step(env.action_space.sample())
env.model.save("map.npz")

noisier = gym.make("NoisyMaze-5x5-v0", goal=None, noise=1.0)
env = TNTObservationWrapper(noisier, model=load("map.npz"), output="prototype", learn=False)
env.action_space.seed(1)
env.reset(seed=1)
errors = []
for _ in range(2_000):
    denoised, *_, info = env.step(env.action_space.sample())
    row, column = divmod(info["state"], 5)  # the true cell, for scoring only
    centre = np.array([column, row]) + 0.5
    errors.append([np.linalg.norm(position - centre) for position in (info["tnt"]["observation"], denoised)])
print("mean distance from the true position: {:.2f} cells raw, {:.2f} denoised".format(*np.mean(errors, axis=0)))
