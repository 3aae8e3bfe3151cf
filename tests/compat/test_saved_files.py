"""Files that a release saved still open, whole. Never remake them: a new format adds files and a migration."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tnt_agents import ActorCritic, BeliefPlanner
from tnt_gym import load
from tnt_gym.storage.archive import read_archive

SAVED = Path(__file__).parent / "format1"
EXPECTED = json.loads((SAVED / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ["growing-maze", "growing-room", "tnt-maze"])
def test_a_saved_map_opens_whole_and_labels_as_it_did(name, tmp_path):
    model, expected = load(SAVED / f"{name}.npz"), EXPECTED[name]
    assert_array_equal(model.nodes, expected["nodes"])
    assert_array_equal(model.filter(expected["observations"], expected["actions"]), expected["bmus"])
    model.save(tmp_path / "again.npz")
    again = read_archive(tmp_path / "again.npz")[2]
    for key, array in read_archive(SAVED / f"{name}.npz")[2].items():
        assert_array_equal(again[key], array, err_msg=key)


@pytest.mark.parametrize(
    ("name", "kind", "env_id"),
    [("actor-critic", ActorCritic, "CartPole-v1"), ("planner", BeliefPlanner, "FrozenLake-v1")],
)
def test_a_saved_agent_acts_as_it_did_and_goes_on_learning(name, kind, env_id):
    agent, expected = kind.load(SAVED / f"{name}.npz", gym.make(env_id)), EXPECTED[name]
    actions = [agent.predict(np.array(each), deterministic=True)[0] for each in expected["observations"]]
    assert_array_equal(actions, expected["actions"])
    assert agent.learn(100).num_timesteps == 1600
