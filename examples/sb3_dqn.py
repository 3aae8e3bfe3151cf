"""Learn a map first, then train DQN on its node ids. Frozen, the ids in the replay buffer never go stale."""

import gymnasium as gym
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from tnt_gym import TNTObservationWrapper

env = TNTObservationWrapper(Monitor(gym.make("NoisyMaze-5x5-v0")), max_nodes=64)
env.action_space.seed(0)
env.reset(seed=0)
for _ in range(10_000):
    _, _, terminated, truncated, _ = env.step(env.action_space.sample())
    if terminated or truncated:
        env.reset()
env.freeze()

agent = DQN(
    "MlpPolicy",
    env,
    learning_rate=3e-3,
    gamma=0.9,
    batch_size=128,
    learning_starts=2_000,
    target_update_interval=100,
    policy_kwargs={"net_arch": [64]},
    seed=0,
)
agent.learn(6_000)
agent.save("dqn")
env.model.save("dqn_map.npz")

_, lengths = evaluate_policy(agent, env, n_eval_episodes=40, return_episode_rewards=True)
print(f"{sum(lengths) / len(lengths):.1f} steps to the goal")
