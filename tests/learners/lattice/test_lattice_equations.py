"""The compiled lattice networks against the paper's equations."""

import math
from itertools import product

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference.lattice import Reference, forward_backward

from tnt_gym import SOM, T2HSOM, THSOM, TNT
from tnt_gym.envs.maze import NoisyMazeEnv
from tnt_gym.learners.lattice import network
from tnt_gym.learners.lattice.activation import falloff
from tnt_gym.model.steps import START

SPACES = Box(0, 1, (3,), np.float64), Discrete(3)
COOLING = (1.0, 0.1, 2000.0)
DEFINITIONS = {
    SOM: (0, dict(activation="multiplicative", normalization="length", eta=6)),
    THSOM: (1, dict(activation="additive", normalization="max", eta=0.5, hebbian_rules=2, initial_weight=0)),
    T2HSOM: (1, dict(activation="additive", normalization="softmax", eta=0.5, hebbian_rules=3, initial_weight=1)),
    TNT: (3, dict(activation="multiplicative", normalization="length", eta=6, hebbian_rules=3, initial_weight=100)),
}


def recording(steps, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((steps, 3)), rng.integers(3, size=steps), rng.random(steps) < 0.05


def assert_follows_the_equations(kind, lattice, steps, seed=0, **settings):
    model = kind(*SPACES, lattice=lattice, seed=seed, **settings)
    n_maps, defined = DEFINITIONS[kind]
    reference = Reference(model.prototypes, lattice, n_maps, **{"temperature": COOLING, **defined, **settings})
    tracker = model.tracker()
    for t, (x, action, start) in enumerate(zip(*recording(steps, seed), strict=True)):
        start |= t == 0
        winner, _, _ = tracker.step(x, START if start else action, True)
        assert winner == reference.step(x, None if start else action)
        assert_allclose(tracker.activations[0], reference.y, atol=1e-7)
        assert abs(model.prototypes - reference.w).max() < 1e-10
        assert_allclose(model.weights, reference.m, rtol=1e-10, atol=1e-14)
    assert_allclose(model.spatial_ages, reference.spatial_ages, atol=1e-10)
    assert_allclose(model.temporal_ages, reference.temporal_ages, atol=1e-10)


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_each_network_is_as_the_paper_defines_it(kind):
    assert_follows_the_equations(kind, (4, 6), 400)


@pytest.mark.parametrize(
    ("activation", "normalization", "matching", "rules"),
    list(product(("additive", "multiplicative"), ("max", "length", "softmax"), ("euclidean", "dot"), (2, 3))),
)
def test_every_combination_of_choices(activation, normalization, matching, rules):
    choices = dict(activation=activation, normalization=normalization, matching=matching, hebbian_rules=rules)
    numbers = dict(eta=0.7, initial_weight=0.4, temporal_cutoff=(2.3, 1.0, 2.0), temperature=(1.0, 0.2, 30.0))
    assert_follows_the_equations(TNT, (3, 4), 80, **choices, **numbers)


@given(
    lattice=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    seed=st.integers(0, 999),
    eta=st.floats(0.5, 60),
    initial_weight=st.floats(0.01, 1e5),
    youthening=st.sampled_from([0, 0.01, 0.3]),
    mexican_hat=st.sampled_from([0, 0.5, 1]),
    spatial_width=st.tuples(st.floats(1, 3), st.floats(0.3, 1), st.floats(0.5, 10)),
    temporal_cutoff=st.tuples(st.floats(0.1, 3.9), st.sampled_from([0.5, 1.5]), st.floats(0.5, 10)),
)
def test_any_lattice_and_schedule(lattice, seed, **settings):
    assert_follows_the_equations(TNT, lattice, 60, seed, **settings)


def test_the_hebbian_rules_by_hand():
    model = TNT(Box(0, 3, (1,)), Discrete(2), lattice=(1, 3), initial_weight=0.5, spatial_rate=0)
    model.fit([[0.5], [1.5]], [1])
    kept, raised, lowered = 0.5, 0.5 + 0.25 * 0.5, 0.5 - 0.25 * 0.5
    assert_allclose(model.weights[1], [[lowered, kept, kept], [raised, lowered, lowered], [lowered, kept, kept]])
    assert_array_equal(model.weights[0], 0.5)
    assert_allclose(model.temporal_ages, [[0, 0, 0], [0, 0.25, 0]])


def test_a_young_winner_trains_twelve_neighbours_and_an_old_one_four():
    model = SOM(Box(0, 1, (2,)), Discrete(1), lattice=(7, 7))
    assert np.count_nonzero(model.fit([[0.5, 0.5]], []).spatial_ages) == 13
    before = model.fit(np.random.default_rng(0).random((5000, 2)), [0] * 5000).spatial_ages
    assert np.count_nonzero(model.fit(model.prototypes[24:25], []).spatial_ages - before) == 5


def test_eta_of_one_makes_a_som():
    som = SOM(*SPACES, lattice=(4, 4)).fit(*recording(500))
    assert_array_equal(THSOM(*SPACES, lattice=(4, 4), eta=1).fit(*recording(500)).prototypes, som.prototypes)


def test_a_trained_thsom_follows_a_cycle_blindly():
    cycle = np.tile(np.array([[0.1], [0.9], [0.4], [0.6]]), (200, 1))
    model = THSOM(Box(0, 1, (1,)), Discrete(1), lattice=(1, 4), spatial_rate=0, eta=0.99).fit(cycle, [0] * 800)
    tracker = model.tracker()
    assert tracker.step(cycle[0], START, False)[0] == 0
    model.eta = 0
    assert [tracker.step(cycle[0], 0, False)[0] for _ in range(5)] == [3, 1, 2, 0, 3]


@given(st.floats(0, 1e6) | st.floats(0, 330))
def test_falloff_is_the_exponential(x):
    assert math.isclose(falloff(x), math.exp(-x), rel_tol=1e-12, abs_tol=2e-140)


@pytest.mark.parametrize("eta", [1.0, 6.0, 24.0])
def test_leaving_out_faint_nodes_changes_no_winner_even_after_jumps(eta):
    env = NoisyMazeEnv(8, goal=None, reliability=1)
    model = TNT(env.observation_space, env.action_space, lattice=(8, 8)).fit(*env.walk(30_000, 0)[:3])
    model.eta = eta
    walks = [env.walk(50, seed) for seed in range(1, 20)]
    observations, actions = (np.concatenate([walk[field] for walk in walks]) for field in (0, 1))
    reference = Reference(model.prototypes, (8, 8), 4, **{**DEFINITIONS[TNT][1], "eta": eta})
    reference.m = model.weights
    expected = [reference.step(x, actions[t - 1] if t else None, False) for t, x in enumerate(observations)]
    assert_array_equal(model.filter(observations, actions), expected)


@pytest.mark.parametrize("block_values", [1, 2**19])
def test_smoothing_is_forward_backward(monkeypatch, block_values):
    monkeypatch.setattr(network, "_BLOCK_VALUES", block_values)
    env = NoisyMazeEnv(4, max_steps=30)
    model = TNT(env.observation_space, env.action_space, lattice=(4, 4)).fit(*env.walk(5000, 0)[:3])
    model.eta, walk = 3, env.walk(600, 1)
    expected = forward_backward(model.prototypes, model.weights, 3, *walk[:3])
    assert_array_equal(model.smooth(*walk[:3]), expected)
    assert (expected != model.filter(*walk[:3])).any()


def test_confidence_and_surprise_follow_their_formulas():
    model = TNT(*SPACES, lattice=(3, 3)).fit(*recording(300))
    tracker, (first, second) = model.tracker(), recording(2, seed=1)[0]
    tracker.step(first, START, False)
    prior = model.weights[2] @ tracker.activations[0]
    joint = prior / prior.sum() * np.exp(-6 * np.linalg.norm(second - model.prototypes, axis=1))
    assert_allclose(tracker.step(second, 2, False), (joint.argmax(), joint.max() / joint.sum(), -np.log(joint.sum())))
    assert_allclose(tracker.beliefs()[0], joint / joint.sum(), atol=1e-6)
    assert_allclose(tracker.expected_rows()[0], joint / joint.sum() @ model.prototypes)
