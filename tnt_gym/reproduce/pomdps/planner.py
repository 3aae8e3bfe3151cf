"""One run of the planner on one task."""

from typing import Any

from numba.core import event

from tnt_gym.experiments.compare_trial import Clock
from tnt_gym.experiments.plugins import find_agent
from tnt_gym.reproduce.episodes import best_actions
from tnt_gym.reproduce.pomdps.scoring import Judge
from tnt_gym.reproduce.pomdps.tasks import Task

CHECKPOINTS = (2, 4, 8, 15, 25, 40, 65)
"""In percent of the task's steps."""


def run_planner(task: Task, seed: int) -> dict[str, Any]:
    """Train `BeliefPlanner` on the task, and return its figures."""
    return train_and_score(find_agent("planner")(task.make(), seed=seed, gamma=task.discount), task, seed)


def train_and_score(agent: Any, task: Task, seed: int) -> dict[str, Any]:
    """CPU time covers learning, the env and the plan of each checkpoint, and leaves out compiling and scoring.

    `arrival` is that time at the first checkpoint which is near the best return, or None. No later one is scored.
    """
    judge, policy, clock, arrival = Judge(task, seed), best_actions(agent), Clock(), None
    observation = task.make().reset(seed=seed)[0]

    def learn_until(steps: int) -> None:
        agent.learn(steps - agent.num_timesteps)
        policy(observation, None)  # any planning that waits for the first action counts too

    with event.install_listener("numba:compiler_lock", clock):
        clock.start()
        for percent in CHECKPOINTS if task.raced else ():
            learn_until(task.steps * percent // 100)
            with clock.paused():
                if judge.check(policy)[1]:
                    arrival = clock.seconds, agent.num_timesteps
                    break
        learn_until(task.steps)
        with clock.paused():
            seconds, episodes = clock.seconds, judge.play(policy)
    if arrival is None and judge.knows_best and judge.is_near(episodes.returns):
        arrival = seconds, task.steps
    figures = judge.figures(episodes) | {"seconds": seconds, "nodes": len(agent.model.nodes)}
    if states := agent.env.metadata.get("n_states"):
        figures |= {"states": states, "nodes_per_state": figures["nodes"] / states}
    return figures | dict(zip(("arrival", "arrival_steps"), arrival or (None, None), strict=True))
