"""What the columns of a table, or the episodes of a Minari dataset, come to mean."""

import json
import pickle
from io import StringIO

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import tnt_gym
from tnt_gym import START, UNLINKED, GrowingTNT, Recording, TNTObservationWrapper
from tnt_gym.experiments.walks import record_walk
from tnt_gym.reproduce.recordings.offline import write_dataset
from tnt_gym.storage.archive import read_archive, write_archive


def table(text):
    return pd.read_csv(StringIO(text.replace(" ", "\n")))


def model_of(recording):
    return GrowingTNT(recording.observation_space, recording.action_space)


def test_spaces_are_inferred():
    frame = table("x,n,a,b,torque 0.5,1,left,1,-0.5 1.5,3,right,2,2 2.5,1,left,3,0")
    box = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    assert Recording.from_table(frame, ["x", "n"]).observation_space == box
    numbered = Recording.from_table(frame, symbols="n", action="b")
    assert numbered.observation_space == numbered.action_space == spaces.Discrete(3, start=1)
    assert numbered.observations.tolist() == [1, 3, 1]
    assert Recording.from_table(frame, "x", ["a", "b"]).action_space == spaces.MultiDiscrete([2, 3], start=[0, 1])
    assert Recording.from_table(frame, "x", "torque").action_space == spaces.Box(-0.5, 2, (1,), np.float64)


@pytest.mark.parametrize(
    ("text", "starts", "total", "endings"),
    [
        ("o,a,r,done 0,0,1,0 1,1,2,1 0,0,4,0 1,0,8,1", [1, 0, 1, 0], 15, 2),
        ("o,a,r,done 0,0,1,0 1,1,2,true 2,,, 0,0,4,TRUE 2,,,", [1, 0, 0, 1, 0], 7, 2),
        ("o,a,r,done,e 0,0,1,0,a 1,1,2,1,a 2,0,0,1,a 0,0,4,0,b 1,1,8,0,b", [1, 0, 0, 1, 0], 15, 1),
        ("o,a,r,done,e 0,0,1,1,a 0,1,2,0,a 1,0,4,0,a 1,0,8,1,a", [1, 1, 0, 0], 15, 2),
        ("o,a,r,e 0,0,1,7 1,1,2, 0,0,4,8", [1, 0, 1], 7, 2),
        ("o,a,r,e 0,0,1,7 1,1,2,7 0,0,4,8 1,0,8,8 0,1,16,9 2,,,9 0,1,32,5", [1, 0, 1, 0, 1, 0, 1], 63, 1),
        ("o,r,done 0,1,0 1,2,1 0,4,1", [1, 0, 1], 7, 2),
    ],
)
def test_the_reward_and_ending_of_a_last_row_count_once(text, starts, total, endings):
    frame = table(text)
    roles = {"action": "a", "reward": "r", "terminated": "done", "episode": "e"}
    recording = Recording.from_table(frame, symbols="o", **{role: c for role, c in roles.items() if c in frame})
    assert_array_equal(recording.episode_starts, starts)
    seen = model_of(recording).fit(recording).experience()
    assert (seen.rewards.sum(), seen.endings.sum()) == (total, endings)


def test_empty_actions_and_rewards_are_unknown():
    recording = Recording.from_table(table("o,a,r 0,1,5 1,,5 0,0, 1,1,5 0,,"), "o", "a", "r")
    steps = model_of(recording)._read(recording)
    assert steps.actions.tolist() == [START, 1, UNLINKED, 0, 1]
    assert_array_equal(steps.rewards[3:], [np.nan, 5])
    assert steps.cut_short is None


def test_a_reward_in_the_row_after_its_action_is_refused():
    with pytest.raises(ValueError, match=r"row 2: column 'r' has 1\.0, but the row has no action"):
        Recording.from_table(table("o,a,r,e 0,1,,0 1,0,0,0 2,,1,0"), "o", "a", "r", "e")


def test_interleaved_episodes_are_sorted_out():
    recording = Recording.from_table(table("o,e 10,b 20,a 11,b 21,a 12,b"), "o", episode="e")
    assert recording.observations[:, 0].tolist() == [10, 11, 12, 20, 21]
    assert recording.rows.tolist() == [0, 2, 4, 1, 3]
    assert_array_equal(recording.episode_starts, [1, 0, 0, 1, 0])


def test_given_an_envs_spaces_the_map_wraps_that_env():
    env = gym.make("NoisyMaze-5x5-v0", goal=None)
    walk = env.unwrapped.walk(3000, 0)
    frame = pd.DataFrame({"x": walk.observations[:, 0], "y": walk.observations[:, 1], "a": walk.actions})
    own = {"observation_space": env.observation_space, "action_space": env.action_space}
    recording = Recording.from_table(frame, ["x", "y"], "a", **own)
    model = model_of(recording).fit(recording)
    assert_array_equal(model.prototypes, GrowingTNT(**own).fit(walk.observations, walk.actions).prototypes)
    assert TNTObservationWrapper(env, model, learn=False).reset(seed=0)[0] in model.nodes
    with pytest.raises(ValueError, match="takes 2 columns, not 1"):
        Recording.from_table(frame, "x", "a", **own)
    with pytest.raises(ValueError, match="row 0: column 'a' has 4, but its symbols are the whole numbers from 0 to 3"):
        Recording.from_table(frame.assign(a=4), ["x", "y"], "a", **own)


def test_symbols_and_columns_keep_their_meaning_in_a_later_table(tmp_path):
    first = Recording.from_table(table("s,x,y,a" + " b,0,5,go a,1,6,stay c,2,7,go" * 9), ["s", "x", "y"], "a")
    model_of(first).fit(first).save(tmp_path / "map.npz")
    later = table("A,y,S,x stay,7,c,2 stay,5,b,0")
    saved = tnt_gym.load(tmp_path / "map.npz")
    for model in (saved, saved.snapshot(), pickle.loads(pickle.dumps(saved))):
        for columns in (None, ["y", "x", "s"]):
            recording = Recording.from_table(later, columns, model=model)
            assert recording.observations["symbols"].tolist() == [2, 1]
            assert recording.observations["numbers"].tolist() == [[2, 7], [0, 5]]
            assert recording.actions.tolist() == [1, 1]
        with pytest.raises(ValueError, match="column 'S' has other symbols here"):
            model.filter(Recording.from_table(later, ["s", "x", "y"], "a"))
    with pytest.raises(ValueError, match="row 0: column 'S' has 'd', which the model has never seen"):
        Recording.from_table(later.assign(S="d"), model=saved)
    kind, meta, arrays = read_archive(tmp_path / "map.npz")
    damaged = json.loads(json.dumps(meta).replace('"place": 2', '"place": 9'))
    write_archive(tmp_path / "map.npz", kind, damaged, arrays)
    with pytest.raises(ValueError, match="legend are out of order"):
        tnt_gym.load(tmp_path / "map.npz")


def test_tables_are_joined_only_if_their_symbols_agree():
    one, other = (Recording.from_table(table(text), "s") for text in ("s a b", "s b c"))
    assert Recording.from_episodes([one, one]).legend == one.legend
    with pytest.raises(ValueError, match="other symbols"):
        Recording.from_episodes([one, other])


@pytest.mark.parametrize("env_id", ["Tiger-v0", "Blackjack-v1", "Pendulum-v1"])
def test_a_minari_dataset_gives_the_steps_that_were_played(env_id, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    env = gym.make(env_id)
    walk, folder = record_walk(env, 250, 0), tmp_path / "walk-v0"
    write_dataset(walk, folder)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    for source in (folder, folder / "data", "walk-v0", minari.load_dataset("walk-v0")):
        recording = Recording.from_minari(source)
        assert (recording.observation_space, recording.action_space) == (env.observation_space, env.action_space)
        for ours, played in zip(model_of(walk)._read(recording), model_of(walk)._read(walk), strict=True):
            assert_array_equal(ours, played)
    with pytest.raises(ValueError, match="no Minari dataset on this machine"):
        Recording.from_minari("other-v0")
    with pytest.raises(ValueError, match="no Minari dataset that can be opened"):
        Recording.from_minari(tmp_path)
