import copy

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common import callbacks as sb3
from stable_baselines3.common.monitor import Monitor

from tnt_agents import ActorCritic, BeliefPlanner

pytestmark = pytest.mark.parametrize("kind", [ActorCritic, BeliefPlanner])


class Corridor(gym.Env):
    """Ten steps with a reward of 2 each."""

    observation_space, action_space = gym.spaces.Discrete(11), gym.spaces.Discrete(2)

    def __init__(self):
        self.actions, self.resets = [], 0

    def reset(self, *, seed=None, options=None):
        self.place, self.resets = 0, self.resets + 1
        return 0, {}

    def step(self, action):
        self.place += 1
        self.actions.append(int(action))
        return self.place, 2.0, self.place == 10, False, {}


def test_a_function_sees_each_step_and_can_stop_training_without_changing_it(kind):
    seen = []

    def note(step, _):
        seen.append((step["actions"][0], step["new_obs"][0], step["rewards"][0], step["dones"][0], step["infos"][0]))

    agent = kind(Corridor()).learn(1e3, [note, lambda step, _: np.bool_(step["self"].num_timesteps < 125)])
    assert agent.num_timesteps == len(seen) == 125
    assert [step[0] for step in seen] == agent.env.actions
    assert [step[1:] for step in seen[8:10]] == [(9, 2, False, {}), (10, 2, True, {"episode": {"r": 20, "l": 10}})]
    assert agent.learn(175).env.actions == kind(Corridor()).learn(300).env.actions


def test_the_count_starts_again_only_on_request(kind, tmp_path):
    agent = kind(Corridor()).learn(3).learn(3).learn(3, reset_num_timesteps=False)
    assert (agent.num_timesteps, agent.env.resets) == (9, 1)
    agent.learn(2, reset_num_timesteps=True).save(tmp_path / "agent")
    assert (agent.num_timesteps, agent.env.resets) == (2, 2)
    assert kind.load(tmp_path / "agent").num_timesteps == 11


def test_output_is_shown_only_on_request(kind, capsys):
    kind(Corridor()).learn(20, False)
    assert capsys.readouterr() == ("", "")
    assert kind(Corridor()).learn(20, True).num_timesteps == 20
    assert "100%" in capsys.readouterr().err
    kind(Corridor(), verbose=1).learn(1050)
    assert capsys.readouterr().out.splitlines() == [
        f"{steps} steps: mean return 20 over 100 episodes" for steps in ("1,000", "1,050")
    ]


@pytest.mark.filterwarnings("error")
def test_sb3s_callbacks_evaluate_save_and_stop(kind, tmp_path):
    evaluation = sb3.EvalCallback(Monitor(Corridor()), eval_freq=20, best_model_save_path=tmp_path, n_eval_episodes=1)
    callbacks = [evaluation, sb3.CallbackList([sb3.CheckpointCallback(30, tmp_path), sb3.StopTrainingOnMaxEpisodes(5)])]
    agent = kind(Corridor(), verbose=1).learn(1000, callback=callbacks)
    assert copy.deepcopy(agent).num_timesteps == 50
    assert evaluation.best_mean_reward == 20
    assert [kind.load(tmp_path / name).num_timesteps for name in ("best_model", "rl_model_30_steps.zip")] == [20, 30]


@pytest.mark.parametrize(
    ("steps", "callback", "cause"),
    [
        *((steps, None, "total_timesteps") for steps in (2.5, np.inf, np.nan, -1.0, "5")),
        *((5, callback, "callback must be") for callback in ("stop", [None], sb3.EvalCallback)),
    ],
)
def test_bad_arguments_change_nothing(kind, steps, callback, cause):
    agent = kind(Corridor()).learn(3)
    with pytest.raises(ValueError, match=cause):
        agent.learn(steps, callback, reset_num_timesteps=True)
    assert (agent.learn(1).num_timesteps, agent.env.resets) == (4, 1)
