"""Filtering, smoothing and scoring in a known `POMDP`, against references that share no code with them."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import pomdp as reference

from tnt_gym import POMDP, Recording
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical, Gaussian, NoisySymbols

SENSORS = ["gaussian", "wide gaussian", "symbols", "categorical", "by action", "both"]
EVIDENCE = st.sampled_from([(), ("rewards",), ("terminated",), ("rewards", "terminated")])
SEEDS = st.integers(0, 10**6)


def sparse_rows(rng, shape):
    rows = rng.random(shape) * (rng.random(shape) < 0.6)
    rows[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] += 0.3
    return rows / rows.sum(axis=1, keepdims=True)


def random_sensor(rng, sensor, n):
    width = 12 if sensor == "wide gaussian" else 2
    root = rng.normal(size=(width, width)) + 2 * np.eye(width)
    box, gaussian = Box(-np.inf, np.inf, (width,), np.float64), Gaussian(rng.normal(size=(n, width)), root @ root.T)
    factors, symbols = MultiDiscrete([2, 3]), NoisySymbols(rng.integers([2, 3], size=(n, 2)), [2, 3], [0.2, 0.0])
    tables = [sparse_rows(rng, (n, 4)) for _ in range(3)]
    return {
        "symbols": (factors, {"symbols": symbols}),
        "categorical": (Discrete(4), {"categorical": Categorical(tables[0])}),
        "by action": (Discrete(4), {"categorical": Categorical(tables)}),
        "both": (Tuple((box, factors)), {"gaussian": gaussian, "symbols": symbols}),
    }.get(sensor, (box, {"gaussian": gaussian}))


def random_pomdp(seed, sensor, n, *, terminal=False, **settings):
    """Each pair of states has an outcome for each of 3 rewards, with an ending and without."""
    rng, (states, targets, rewards, ends) = np.random.default_rng(seed), np.indices((n, n, 3, 2)).reshape(4, -1)
    final = (np.arange(n) == n - 1) & terminal
    outcomes = []
    for _ in range(2):
        chances = sparse_rows(rng, (n, 6 * n)).ravel() * np.where(ends, 0.1, ~final[targets]) + 1e-3 * (targets == 0)
        outcomes.append(
            Outcomes(states, targets, rewards - 0.3, ends > 0, chances / np.bincount(states, chances)[states])
        )
    start = sparse_rows(rng, (1, n))[0] * ~final + 0.1 * (np.arange(n) == 0)
    space, emissions = random_sensor(rng, sensor, n)
    settings |= {"start": start / start.sum(), "terminal": final}
    return POMDP(space, Discrete(2), outcomes=outcomes, emissions=emissions, **settings)


def play(pomdp, steps, seed, evidence=()):
    """Return a recording with no leaps, and with the final observation of each episode."""
    rng = np.random.default_rng(seed)
    actions, states, starts = rng.integers(2, size=steps), np.zeros(steps, int), np.zeros(steps, bool)
    known, state = {"rewards": np.zeros(steps), "terminated": np.zeros(steps, bool)}, None
    for t, action in enumerate(actions):
        starts[t], states[t] = state is None, rng.choice(pomdp.n_states, p=pomdp.start) if state is None else state
        each, state = pomdp.outcomes(action), None
        if not known["terminated"][t - 1]:
            k = rng.choice(len(each.states), p=each.probabilities * (each.states == states[t]))
            state, known["rewards"][t], known["terminated"][t] = (
                each.next_states[k],
                each.rewards[k],
                each.terminated[k],
            )
    observations = pomdp.observations.values_of(
        pomdp.sample_rows(states, np.where(starts, -1, np.roll(actions, 1)), rng)
    )
    return Recording(observations, actions, starts, **{name: known[name] for name in evidence})


def assert_agrees(pomdp, recording, expected, tolerance=1e-4):
    score, *beliefs = expected
    assert pomdp.score(recording) == pytest.approx(score, abs=tolerance)
    for hindsight, label, truth in zip((False, True), (pomdp.filter, pomdp.smooth), beliefs, strict=True):
        found = pomdp.beliefs(recording, hindsight=hindsight).toarray()
        assert_allclose(found[:, pomdp.ids], truth, atol=tolerance)
        assert_allclose(found.sum(axis=1), 1)
        assert_allclose(found[np.arange(len(found)), label(recording)], found.max(axis=1))


@pytest.mark.parametrize("sensor", SENSORS)
@given(SEEDS, st.integers(2, 4), st.booleans(), EVIDENCE)
def test_a_tiny_model_agrees_with_the_sum_over_all_paths(sensor, seed, n, terminal, evidence):
    pomdp = random_pomdp(seed, sensor, n, terminal=terminal)
    recording = play(pomdp, 5, seed, evidence)
    assert_agrees(pomdp, recording, reference.by_enumeration(pomdp, recording))


@given(st.sampled_from(SENSORS), SEEDS, st.integers(1, 4), st.sampled_from([1e-3, 0.3]))
def test_a_leap_mixes_every_row_with_the_uniform_one(sensor, seed, n, leap):
    pomdp = random_pomdp(seed, sensor, n, leap=leap)
    recording = replace(play(pomdp, 5, seed), actions=np.random.default_rng(seed).integers(2, size=5))
    if sensor == "by action":  # other actions could rule a symbol out in every state
        recording = play(pomdp, 5, seed)
    assert_agrees(pomdp, recording, reference.by_enumeration(pomdp, recording))


@given(st.sampled_from(SENSORS), SEEDS, st.sampled_from([0.0, 0.05]), st.booleans(), st.booleans(), EVIDENCE)
def test_a_larger_model_agrees_with_dense_forward_backward(sensor, seed, leap, terminal, exact, evidence):
    ids = 3 * np.random.default_rng(seed).permutation(9)
    pomdp = random_pomdp(seed, sensor, 9, leap=leap, terminal=terminal, exact_outcomes=exact, ids=ids)
    recording = play(pomdp, 120, seed, evidence)
    assert_agrees(pomdp, recording, reference.forward_backward(pomdp, recording))


def ring(n, sensor, slip=0.0, **settings):
    """One action, which moves on by one state, or with the chance `slip` stays."""
    states, chances = np.arange(n).repeat(2), np.tile([slip, 1 - slip], n)
    outcomes = Outcomes(states, (states + np.tile([0, 1], n)) % n, 0.0 * states, states < 0, chances)
    settings = {"start": np.eye(n)[0], **settings}
    return POMDP(
        Discrete(sensor.shape[1]), None, outcomes=[outcomes], emissions={"categorical": Categorical(sensor)}, **settings
    )


def test_a_recording_of_several_chunks_in_a_model_wider_than_a_learners_belief():
    sensor = np.random.default_rng(0).dirichlet([3, 3], 150)
    pomdp = ring(150, sensor, 0.3, start=np.full(150, 1 / 150), leap=0.02)
    recording = Recording(*pomdp.walk(4700, 0)[:3])
    assert_agrees(pomdp, recording, reference.forward_backward(pomdp, recording))


def test_after_an_impossible_observation_the_score_is_minus_infinity_and_the_filter_starts_afresh():
    pomdp, seen = ring(3, np.eye(3, 4)), [0, 1, 0, 1, 3, 2, 0]  # no state shows a 3
    assert pomdp.score(seen[:2]) == 0 and pomdp.score(seen[:3]) == pomdp.score([3]) == pomdp.score([1]) == -np.inf
    for hindsight, label in ((False, pomdp.filter), (True, pomdp.smooth)):
        assert_array_equal(np.delete(label(seen), 4), np.delete(seen, 4))
        assert_array_equal(pomdp.beliefs(seen, hindsight=hindsight).toarray(), np.eye(4, 3)[seen])


def test_a_leap_makes_any_order_possible():
    assert ring(3, np.eye(3), leap=0.3).score([0, 1, 1]) == pytest.approx(np.log(0.8 * 0.1) / 3)


def test_a_far_observation_has_a_finite_score_and_the_nearest_state():
    outcomes = Outcomes([0, 0, 1, 1], [0, 1, 0, 1], np.zeros(4), np.zeros(4, bool), np.full(4, 0.5))
    emissions = {"gaussian": Gaussian([[0.0], [1.0]], [[0.01]])}
    pomdp = POMDP(
        Box(-np.inf, np.inf, (1,), np.float64), None, outcomes=[outcomes], start=[0.5, 0.5], emissions=emissions
    )
    assert_array_equal(pomdp.filter([50.0, -50.0, 1.0]), [1, 0, 1])
    assert pomdp.score([50.0]) == pytest.approx(np.log(0.5) - 0.5 * 490**2 - 0.5 * np.log(0.02 * np.pi))
    assert -np.inf < pomdp.score([1e90, 0.0]) < -1e9 and pomdp.filter([1e90, 0.0])[1] == 0


def test_rewards_in_single_precision_are_known_and_a_foreign_one_is_named():
    pomdp = random_pomdp(0, "symbols", 4)
    recording = play(pomdp, 50, 0, ("rewards",))
    assert pomdp.score(replace(recording, rewards=recording.rewards.astype(np.float32))) == pomdp.score(recording)
    assert pomdp.score(replace(recording, rewards=None)) != pomdp.score(recording)
    with pytest.raises(ValueError, match="never gives the reward 9"):
        pomdp.score(replace(recording, rewards=np.full(50, 9.0)))
