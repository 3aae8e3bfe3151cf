"""The classics follow their descriptions."""

import gymnasium as gym
import numpy as np
import pytest

import tnt_gym  # noqa: F401

UP, DOWN, LEFT, RIGHT = range(4)


def follow(env, actions):
    """Return the observations and the rewards, and whether the last step, and no other, terminated."""
    observations, rewards, terminated, _, _ = zip(*map(env.step, actions), strict=True)
    assert not any(terminated[:-1])
    return list(observations), list(rewards), terminated[-1]


def test_the_tiger_is_heard_rightly_85_times_in_100_and_a_door_ends_the_episode():
    env = gym.make("Tiger-v0", max_steps=None)
    for side in (0, 1):
        assert env.reset(seed=side, options={"state": side})[0] == 2
        heard, rewards, ended = follow(env, [0] * 5000)
        assert np.mean(np.equal(heard, side)) == pytest.approx(0.85, abs=0.015)
        assert (set(rewards), ended) == ({-1.0}, False)
        for door in (0, 1):
            env.reset(options={"state": side})
            assert follow(env, [1 + door]) == ([2], [-100 if door == side else 10], True)


@pytest.mark.parametrize("length", [1, 2, 10])
def test_the_t_maze_pays_for_the_turn_that_its_sign_shows(length):
    env, signs = gym.make("TMaze-v0", length=length), set()
    assert env.spec.max_episode_steps == 10 * length + 50
    for seed in range(8):
        sign, turn = env.reset(seed=seed)[0], seed % 2
        signs.add((sign, turn))
        observations, rewards, ended = follow(env, [LEFT, *[RIGHT] * (length + 1), turn])
        assert observations == [sign, *[2] * (length - 1), 3, 3, 4]
        assert (rewards, ended) == ([-0.1, *[0] * length, -0.1, 4 if turn == sign else -0.1], True)
    assert len(signs) == 4


def test_only_the_priest_knows_where_heaven_is():
    env, found = gym.make("HeavenHell-v0"), set()
    for seed in range(16):
        assert env.reset(seed=seed)[0] == 6
        (*way, answer), _, _ = follow(env, [DOWN, RIGHT, RIGHT])
        side = (LEFT, RIGHT)[seed % 2]
        back, rewards, ended = follow(env, [LEFT, LEFT, UP, UP, UP, side, side])
        assert way + back == [7, 8, 8, 7, 6, 5, 2, *((1, 0) if side == LEFT else (3, 4))]
        assert (rewards[:-1], ended) == ([0] * 6, True)
        found.add((answer, side, rewards[-1]))
    assert found == {(9, LEFT, 1), (9, RIGHT, -1), (10, LEFT, -1), (10, RIGHT, 1)}


def test_the_cart_is_paid_for_each_load_that_it_brings_back():
    env = gym.make("LoadUnload-v0")
    assert env.reset(seed=0)[0] == 0
    assert follow(env, [1, 1, 1, 0, 0, 0, 0])[1] == [0] * 7
    assert follow(env, ([1] * 4 + [0] * 4) * 2) == ([1, 1, 1, 2, 1, 1, 1, 0] * 2, ([0] * 7 + [1]) * 2, False)


def test_cells_of_the_cheese_maze_look_alike_if_their_walls_do():
    model = gym.make("CheeseMaze-v0").true_model()
    walls = np.column_stack([model.transitions(action).diagonal() for action in range(4)])
    symbols = model.emissions["categorical"].after(0).toarray().argmax(axis=1)
    assert np.array_equal((walls[:, None] == walls).all(axis=2), symbols[:, None] == symbols)
    assert model.start.tolist() == [0.1] * 9 + [0, 0.1]
    assert np.argwhere(model.rewards).tolist() == [[DOWN, 6]]


def test_each_has_its_discount_and_its_number_of_states():
    names = "Tiger", "TMaze", "HeavenHell", "LoadUnload", "CheeseMaze"
    models = [gym.make(f"{name}-v0").true_model() for name in names]
    assert [(m.discount, m.n_states) for m in models] == [(0.95, 2), (0.98, 26), (0.99, 20), (0.95, 8), (0.95, 11)]
