"""The default rule against PPO and SAC: the CPU time to solve the three trained pairs, and what s2-m2 does then."""

import time
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym

from tnt_gym.experiments.plugins import find_agent
from tnt_gym.experiments.transfer_scoring import ENV_ID, SOLVED, TRAINED, UNTRAINED, mean_steps

OURS = "actor-critic"


class Entrant(NamedTuple):
    stride: int
    """Steps between two scorings."""
    least: int
    """Steps to train for in any case, after which all pairs are scored once more."""
    most: int
    n_envs: int
    settings: tuple[dict[str, Any], dict[str, Any]]
    """Without and with the motor set in the observation."""


_PPO: dict[str, Any] = {"batch_size": 512, "learning_rate": 6e-3, "gae_lambda": 0.8}
_PPO_FOUR_ACTIONS = _PPO | {"n_steps": 16, "n_epochs": 6, "gamma": 0.93, "clip_range": 0.25}
_PPO_FOUR_ACTIONS |= {"policy_kwargs": {"log_std_init": -0.8, "net_arch": [32, 32]}}
_PPO_TWO_ACTIONS = _PPO | {"n_steps": 32, "n_epochs": 8, "gamma": 0.96, "policy_kwargs": {"log_std_init": -0.7}}
_SAC: dict[str, Any] = {"learning_rate": 6e-3, "gamma": 0.9, "gradient_steps": 3, "learning_starts": 500, "tau": 0.05}
_SAC |= {"ent_coef": 0.005, "policy_kwargs": {"net_arch": [64, 64]}}

ENTRANTS = {
    OURS: Entrant(250, 5_000, 20_000, 1, ({}, {})),
    "ppo": Entrant(1_024, 20_000, 40_000, 32, (_PPO_FOUR_ACTIONS, _PPO_TWO_ACTIONS)),
    "sac": Entrant(320, 6_400, 12_800, 32, (_SAC, _SAC)),
}
"""The baselines have the settings that solved the three pairs in the least CPU time, on seeds below 1000."""


@dataclass(frozen=True)
class RaceTrial:
    agent: str
    motor_in_observation: bool
    seed: int
    shortening: int = 1


def run(trial: RaceTrial) -> dict[str, Any]:
    """Return the steps and CPU seconds at which the three, and all four, were first solved (or None), and the end.

    The time is that of building the agent and of `learn`, once a spare agent has loaded all the code.
    """
    entrant = ENTRANTS[trial.agent]
    _start(trial)(max(entrant.stride, 600))
    began = time.process_time()
    learn = _start(trial)
    seconds, steps = time.process_time() - began, 0
    reached: dict[str, dict[str, float] | None] = {"three": None, "four": None}
    while steps < (entrant.least if reached["three"] else entrant.most) / trial.shortening:
        began = time.process_time()
        agent = learn(entrant.stride)
        seconds, steps = seconds + time.process_time() - began, agent.num_timesteps
        score = partial(mean_steps, agent, motor_in_observation=trial.motor_in_observation)
        if not reached["four"] and all(score(pair, give_up=SOLVED) <= SOLVED for pair in TRAINED):
            now = {"steps": steps, "seconds": round(seconds, 3)}
            reached["three"] = reached["three"] or now
            reached["four"] = now if score(UNTRAINED, give_up=SOLVED) <= SOLVED else None
    scores = {"trained": round(max(map(score, TRAINED)), 3), "untrained": round(score(UNTRAINED), 3)}
    return {**reached, "end": {"steps": steps, "seconds": round(seconds, 3), **scores}}


def _start(trial: RaceTrial) -> Any:
    """Return the `learn` of a new agent, which goes on from call to call."""
    entrant, build = ENTRANTS[trial.agent], find_agent(trial.agent)
    make_env = partial(gym.make, ENV_ID, combinations=TRAINED, motor_in_observation=trial.motor_in_observation)
    settings = deepcopy(entrant.settings[trial.motor_in_observation])  # SB3 adds to `policy_kwargs`
    if trial.agent == OURS:
        return build(make_env(), seed=trial.seed, **settings).learn
    from stable_baselines3.common.vec_env import DummyVecEnv

    agent = build(DummyVecEnv([make_env] * entrant.n_envs), seed=trial.seed, **settings)
    return partial(agent.learn, reset_num_timesteps=False)
