"""Train the paper's four networks on one walk through a 5×5 maze, and compare them as the noise rises."""

from tnt_gym import SOM, T2HSOM, THSOM, TNT
from tnt_gym.envs.maze import NoisyMazeEnv
from tnt_gym.experiments.scoring import accuracy, name_nodes

env = NoisyMazeEnv(size=5, noise=1 / 3, goal=None)
training, naming = env.walk(10_000, seed=0), env.walk(10_000, seed=1)
tests = {}
for noise in (1 / 3, 1 / 2, 1):
    env.noise = noise
    tests[noise] = env.walk(10_000, seed=2)

print("noise  ", *(f"{noise:6.2f}" for noise in tests))
for network in (SOM, THSOM, T2HSOM, TNT):
    model = network(env.observation_space, env.action_space, lattice=(6, 6))
    model.fit(training.observations, training.actions)
    names = name_nodes(model.filter(naming.observations, naming.actions), naming.states)  # true states only score
    if network is TNT:
        model.eta = 3  # once the maps are learned, trust them more and each observation less
    scores = [accuracy(names, model.filter(walk.observations, walk.actions), walk.states) for walk in tests.values()]
    print(f"{network.__name__:7}", *(f"{score:6.1%}" for score in scores))
