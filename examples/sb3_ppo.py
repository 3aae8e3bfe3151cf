"""Train PPO on the wrapper's state while the map is learned, checkpoint both, and load them again."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from tnt_gym.sb3 import TNTCheckpointCallback, TNTEvalCallback, VecTNT

ENV_ID = "tnt_gym:NoisyMaze-5x5-v0"

train_env = VecTNT(make_vec_env(ENV_ID, n_envs=16, seed=0), output="state")
eval_env = VecTNT(make_vec_env(ENV_ID, n_envs=4, seed=100), train_env.model, output="state", learn=False)
callbacks = [  # both count steps of the vector env
    TNTCheckpointCallback(save_freq=512, save_path="run"),
    TNTEvalCallback(eval_env, eval_freq=512, n_eval_episodes=20, deterministic=False, best_model_save_path="run"),
]
agent = PPO("MlpPolicy", train_env, n_steps=64, batch_size=256, learning_rate=3e-3, gamma=0.9, seed=0)
agent.learn(16_384, callback=callbacks)

# This part needs nothing but the two files.
env = VecTNT(make_vec_env(ENV_ID, n_envs=4, seed=200), "run/best_model_map.npz", output="state", learn=False)
_, lengths = evaluate_policy(PPO.load("run/best_model"), env, n_eval_episodes=40, return_episode_rewards=True)
print(f"{sum(lengths) / len(lengths):.1f} steps to the goal")
