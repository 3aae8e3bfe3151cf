"""Train on three pairs of sensor and motors, and watch the fourth pair come to work as well."""

import gymnasium as gym

from tnt_agents import ActorCritic
from tnt_gym.experiments.transfer_scoring import mean_steps

trained = [("s1", "m1"), ("s1", "m2"), ("s2", "m1")]
agent = ActorCritic(gym.make("DualSensorMotor-v0", combinations=trained), seed=0)

print("Mean steps to the goal. The best possible is 1.47, and s2-m2 is never trained.")
print("  steps   s1-m1   s1-m2   s2-m1   s2-m2")
for _ in range(5):
    agent.learn(1000)
    print(f"{agent.num_timesteps:7}", *(f"{mean_steps(agent, pair):7.2f}" for pair in [*trained, ("s2", "m2")]))
