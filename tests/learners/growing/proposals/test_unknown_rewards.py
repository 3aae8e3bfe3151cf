"""Recordings without rewards, beside others that have them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from numpy.testing import assert_allclose

from tnt_gym import START, GrowingTNT, from_bytes


def lap(n_steps, seed, back=False, prize=3):
    """A walk on a ring of five places, where action 1 goes on. Each step costs 1, but one into `prize` earns 2."""
    actions = np.random.default_rng(seed).integers(2, size=n_steps + 1)
    places = np.append(0, actions.cumsum()) * (-1 if back else 1) % 5
    return places[:-1], actions, np.where(places[1:] == prize, 2.0, -1.0)


def cued(n_episodes, seed):
    """A cue and three blanks. The last step earns 1 or 3, by the cue, and all others cost 1."""
    cue = np.random.default_rng(seed).integers(2, size=(n_episodes, 1))
    symbols = np.hstack((cue, np.tile([2, 3, 4, 5], (n_episodes, 1)))).ravel()
    rewards = np.hstack((np.full((n_episodes, 3), -1.0), 1.0 + 2 * cue, 0 * cue)).ravel()
    return (symbols, 0 * symbols, symbols < 2), {"rewards": rewards, "terminated": symbols == 4}


def ring_model():
    return GrowingTNT(Discrete(5), Discrete(2))


def by_place(model, table):
    return table[..., np.argsort(model.prototypes[model.nodes].argmax(axis=1))]


RING_REWARDS = [[-1, -1, -1, 2, -1], [-1, -1, 2, -1, -1]]


@pytest.mark.parametrize("order", [(True, False), (False, True), (True, False, True)])
def test_they_make_no_states_and_move_no_mean_and_nothing_is_forgotten(order):
    model = ring_model()
    for seed, rewarded in enumerate(order):
        places, actions, rewards = lap(4000, seed)
        model.fit(places, actions, rewards=rewards if rewarded else None)
    assert model.n_nodes == 5 and not model.hides_states
    assert_allclose(by_place(model, model.snapshot().rewards), RING_REWARDS, atol=0.01)
    assert model.experience().counts.sum() == 4000 * len(order)


@pytest.mark.parametrize("endings", [False, True])
@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_states_that_only_rewards_show_are_found_and_kept(order, endings):
    model = GrowingTNT(Discrete(6), Discrete(1))
    for seed, rewarded in enumerate(order):
        steps, outcomes = cued(800 if rewarded else 2000, seed)
        model.fit(*steps, **(outcomes if rewarded else {"terminated": outcomes["terminated"]} if endings else {}))
    steps, outcomes = cued(50, 9)
    world, states = model.snapshot(), np.searchsorted(model.nodes, model.filter(*steps))
    assert model.n_nodes == 9
    assert_allclose(world.rewards[0, states], outcomes["rewards"], atol=0.03)
    assert_allclose(world.endings[0, states[3::5]], 1, atol=0.01)


def test_a_world_that_changes_as_rewards_begin_is_followed():
    places, actions, rewards = lap(4000, 1, back=True)
    model = ring_model().fit(*lap(4000, 0)[:2]).fit(places, actions, rewards=rewards)
    order = by_place(model, model.nodes)
    assert_allclose(model.transitions(1)[order, np.roll(order, 1)], 1, atol=0.02)


def test_a_map_of_look_alikes_is_not_spoilt_by_its_first_rewards():
    room = gym.make("AliasedRoom-v0", layout=[[0, 1, 0, 1], [1, 1, 0, 0], [0, 0, 1, 1]], goal=None).unwrapped
    first, second = room.walk(12_000, 0), room.walk(12_000, 1)
    model = GrowingTNT(room.observation_space, room.action_space).fit(*first[:3])
    model.fit(*second[:3], rewards=np.where(second.states == 5, 1.0, -1.0))
    assert model.n_nodes == len(set(zip(model.filter(*second[:3])[50:], second.states[50:], strict=True))) == 12
    assert_allclose(np.sort(model.snapshot().rewards), [[-1] * 11 + [1]] * 4, atol=0.02)


def test_a_tracker_may_leave_them_out_too():
    places, actions, rewards = lap(1000, 0)
    model = ring_model().fit(places, actions, rewards=rewards)
    tracker = model.tracker()
    for place, action in zip(places, [START, *actions], strict=False):
        tracker.step_all([[place]], [action], True)
    assert model.steps_learned > 1700
    assert_allclose(by_place(model, model.snapshot().rewards), RING_REWARDS, atol=0.03)


def test_they_stay_unknown_in_a_file():
    places, actions, rewards = lap(1000, 1)
    model = ring_model().fit(*lap(1000, 0)[:2])
    loaded, (chosen, arrays) = from_bytes(model.to_bytes()), model._state()
    for each in (model, loaded):
        each.fit(places, actions, rewards=rewards)
    assert loaded.to_bytes() == model.to_bytes()
    assert_allclose(by_place(loaded, loaded.snapshot().rewards), RING_REWARDS, atol=0.03)
    for name in ("replay/unrewarded", "model/transitions/unrewarded"):
        with pytest.raises(ValueError, match="saved"):
            GrowingTNT._restore(Discrete(5), Discrete(2), chosen, {**arrays, name: arrays[name][1:]})
