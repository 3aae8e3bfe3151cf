"""What does a learned map gain? Train an agent on a noisy maze's raw readings, and one that plans on a map of it.

The same from a shell, where `ppo`, `ppo+tnt`, `dqn` and the other agents can join in:

    tnt-gym compare NoisyMaze-5x5-v0 --env-kwargs noise=0.5 --agents actor-critic planner \\
        --seeds 4 --steps 6000 --evaluations 3
"""

from tnt_gym.experiments.compare import compare

comparison = compare(
    "NoisyMaze-5x5-v0",
    env_kwargs={"noise": 0.5},
    agents=["actor-critic", "planner"],
    seeds=4,
    steps=6000,
    evaluations=3,
    jobs=1,  # trials this short would be over before other processes had started
)
for (agent, seed), curve in comparison.curves.items():
    print(f"{agent}, seed {seed}:", ", ".join(f"{point.mean_length:.1f}" for point in curve), "steps per episode")
