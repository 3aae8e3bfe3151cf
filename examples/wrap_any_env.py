"""Wrap envs with different kinds of observation, and watch a map of each grow."""

import gymnasium as gym

from tnt_gym import TNTObservationWrapper

for env_id in ("NoisyMaze-5x5-v0", "FrozenLake-v1", "Blackjack-v1", "Pendulum-v1"):
    env = TNTObservationWrapper(gym.make(env_id))
    env.action_space.seed(0)
    node, info = env.reset(seed=0)
    for _ in range(5_000):
        node, reward, terminated, truncated, info = env.step(env.action_space.sample())
        if terminated or truncated:
            node, info = env.reset()
    print(f"{env_id}: {env.model.n_nodes} nodes; {info['tnt']['observation']} was seen as node {node}")
    env.close()
