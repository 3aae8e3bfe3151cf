"""QMDP (Littman, Cassandra and Kaelbling 1995): act as if the state will be seen from the next step on.

Its own values are too high, so its return is found by simulation.
"""

import math
from typing import Any

import numpy as np
from scipy.special import stdtrit

from tnt_agents.planner.solvers.budget import QUANTUM, Budget
from tnt_agents.planner.solvers.lookahead import Lookahead, qmdp_choice
from tnt_agents.planner.solvers.mdp import Regrets
from tnt_agents.planner.solvers.plans import Plans, Solution
from tnt_agents.planner.solvers.problem import Problem
from tnt_agents.planner.solvers.simulation import begin, step, uniform
from tnt_agents.planner.solvers.vectors import Vectors
from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym.arrays import FloatArray
from tnt_gym.inference.network import SHARE

ENOUGH_EPISODES, MOST_EPISODES = 100, 50_000
FEW_EPISODES = 10
"""With fewer, the confidence limit says too little, and the policy is judged by its mean so far."""
SHARE_OF_BUDGET = 0.08
"""It takes this however little is left, and more of what is left only to play enough episodes."""
CONFIDENCE = 0.9999
ROULETTE = 0.05
"""Once γᵗ is this small, it stays so, and each step is instead the last with the chance 1 − γ."""


@struct
class Episodes(Struct):
    count: int
    returns: FloatArray = array(np.float64)
    weight: float
    state: int
    size: int
    """Of the belief in the episode under way, or 0."""
    belief: Any = array(SHARE)


def qmdp(regrets: Regrets, budget: Budget, rng: np.random.Generator, to_beat: float) -> Solution:
    """Its value is a lower confidence limit. Simulation stops once the upper one is below `to_beat`."""
    problem, until = regrets.problem, budget.spent + SHARE_OF_BUDGET
    worst = problem.rewards.min(axis=1).max() / (1.0 - problem.discount)
    ahead, low, high = Lookahead.of(problem, rng), worst, math.inf
    episodes = Episodes(returns=np.zeros(MOST_EPISODES), belief=np.zeros(problem.n_states, SHARE))
    while episodes.count < MOST_EPISODES:
        budget.run(_play, problem, ahead, episodes)
        if (count := episodes.count) > 1:
            returns = episodes.returns[:count]
            error = stdtrit(count - 1, CONFIDENCE) * returns.std(ddof=1) / math.sqrt(count)
            low, high = max(returns.mean() - error, worst), returns.mean() + error
        enough = count >= ENOUGH_EPISODES
        if (enough and high <= to_beat) or budget.spent >= max(until, 0.0 if enough else 1.0):
            break
    progress = count + (1.0 - episodes.weight if episodes.size else 0.0)
    merit = low if count >= FEW_EPISODES else episodes.returns.sum() / progress
    plans = Plans.repeating(problem.rewards)
    return Solution(plans, Vectors.of(plans.values.T, plans.actions), float(low), float(merit))


@kernel(**IN_PLACE)
def _play(problem: Problem, ahead: Lookahead, episodes: Episodes) -> float:
    """Go on with the episodes for a quantum of work, and return it. A step's reward is its mean under the belief."""
    ahead.work = 0.0
    while ahead.work < QUANTUM and episodes.count < len(episodes.returns):
        if not episodes.size:
            episodes.state, episodes.size = begin(problem, ahead, episodes.belief)
            episodes.weight = 1.0
        belief = episodes.belief[: episodes.size]
        action, reward = qmdp_choice(problem, ahead, belief)
        episodes.returns[episodes.count] += episodes.weight * reward
        episodes.state, episodes.size = step(problem, ahead, episodes.state, belief, action, episodes.belief)
        if episodes.weight > ROULETTE:
            episodes.weight *= problem.discount
        elif uniform(ahead) >= problem.discount:
            episodes.size = 0
        episodes.count += episodes.size == 0
    return ahead.work
