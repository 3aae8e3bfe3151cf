"""Teach one map from 64 copies of a maze at once."""

import gymnasium as gym

from tnt_gym import TNTVectorObservationWrapper

envs = TNTVectorObservationWrapper(gym.make_vec("NoisyMaze-10x10-v0", num_envs=64))
envs.action_space.seed(0)
envs.reset(seed=0)
for _ in range(1_000):
    nodes, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
print(f"{envs.model.n_nodes} nodes for 100 cells; mean confidence {info['tnt']['confidence'].mean():.2f}")
print("the first eight copies are at nodes", nodes[:8])
envs.close()
