"""Map a maze that has no reward by curiosity, and see how much of it a random walk covers in as many steps."""

import gymnasium as gym

import tnt_gym  # noqa: F401
from tnt_agents import BeliefPlanner

STEPS = 10_000


class Log(gym.Wrapper):
    """Notes which actions were tried in which true cells. The agent does not see this."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.tried = set()

    def step(self, action: int) -> tuple:
        self.tried.add((self.unwrapped.sighting[0], action))
        return self.env.step(action)


env = Log(gym.make("NoisyMaze-20x20-v0", goal=None))
agent = BeliefPlanner(env).explore(STEPS)
walk = env.unwrapped.walk(STEPS, seed=0)
print(f"Curiosity tried {len(env.tried):,} of 1,600 pairs of cell and action, and found {agent.model.n_nodes} nodes.")
print(f"A random walk tried {len(set(zip(walk.states, walk.actions, strict=True))):,}.")
agent.model.plot().savefig("explored.png")
