"""The predictor of numbers by itself."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import predictor as reference
from scipy.linalg import solve_discrete_are
from scipy.signal import lfilter
from scipy.stats import norm
from swings import codes, pendulum, spring, unexplained

from tnt_gym.inference.forecasts import ESTIMATE, FAR, FAR_CHANGE, FORECAST, INNOVATION, NEAR_CHANGE, follow
from tnt_gym.learners.growing.prediction.fitting import fit_predictor
from tnt_gym.learners.growing.prediction.regression import Moments, ridge
from tnt_gym.model.predictor import Predictor, action_axes

PUSHES = action_axes([2])


def stream(world, steps, seed, **options):
    numbers, actions, starts, states = world(steps, seed, **options)
    return numbers, codes(actions, starts), states


def fitted(world, steps=12_000, **options):
    return fit_predictor(*stream(world, steps, 0, **options)[:2], PUSHES)


@pytest.mark.parametrize(("world", "local"), [(spring, False), (pendulum, True)])
@pytest.mark.parametrize(("tail", "adaptation"), [(1000, 0.0), (4, 0.2)])
def test_the_compiled_steps_are_those_of_the_equations(world, local, tail, adaptation):
    predictor = replace(fitted(world, 5000, noise=0.05), tail=tail, adaptation=adaptation)
    numbers, actions, _ = stream(world, 130, 1, noise=0.05)
    (results, nlls), (expected, paths) = (
        follow(predictor, numbers, actions, FAR),
        reference.follow(predictor, numbers, actions),
    )
    assert bool(len(predictor.local)) == local
    assert_allclose(nlls, expected, atol=1e-6)
    assert_allclose(results[:, FORECAST], paths[:, 0], atol=1e-8)
    assert_allclose(results[:, [NEAR_CHANGE, FAR_CHANGE]], paths[:, [2, 12]] - paths[:, :1], atol=1e-7)


def test_a_linear_world_is_predicted_as_well_as_by_its_kalman_filter():
    rng, dynamics, noise = np.random.default_rng(0), np.array([[0.95, 0.25], [-0.25, 0.95]]), 0.5
    states = np.zeros((40_000, 2))
    for t in range(1, len(states)):
        states[t] = dynamics @ states[t - 1] + rng.normal(0, 0.1, 2)
    numbers, actions = states[:, :1] + rng.normal(0, noise, (len(states), 1)), np.zeros(len(states), np.int64)
    prior = solve_discrete_are(dynamics.T, np.array([[1.0], [0.0]]), 0.01 * np.eye(2), noise**2)[0, 0]
    predictor = fit_predictor(numbers[:20_000], actions[:20_000], action_axes([1]))
    results, nlls = follow(predictor, numbers[20_000:], actions[20_000:])
    assert nlls[50:].mean() == pytest.approx(0.5 * np.log(2 * np.pi * np.e * (prior + noise**2)), abs=0.02)
    assert np.mean((results[:, ESTIMATE, 0] - states[20_000:, 0]) ** 2) < 1.15 / (1 / prior + 1 / noise**2)


@pytest.mark.parametrize("age", [0, 1, 40])
def test_the_density_integrates_to_one(age):
    predictor, (numbers, actions, _) = fitted(spring, 3000, noise=0.1), stream(spring, age + 1, 1, noise=0.1)
    grid = np.linspace(-8, 8, 801)
    nlls = [follow(predictor, np.vstack((numbers[:-1], [value])), actions)[1][-1] for value in grid]
    assert np.trapezoid(np.exp(-np.array(nlls)), grid) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("world", [spring, pendulum])
@pytest.mark.parametrize("noise", [0.0, 0.03, 0.3])
def test_the_estimate_is_never_worse_than_the_reading(world, noise):
    (numbers, actions, _), clean = stream(world, 3000, 1, noise=noise), stream(world, 3000, 1)[0]
    estimates = follow(fitted(world, noise=noise), numbers, actions)[0][:, ESTIMATE]
    assert np.sqrt(np.mean((estimates - clean) ** 2)) <= 0.85 * noise + 0.005


def test_a_clean_random_walk_is_not_smoothed():
    walk, actions = np.random.default_rng(0).normal(size=(8000, 1)).cumsum(axis=0), np.zeros(8000, np.int64)
    estimates = follow(fit_predictor(walk, actions, action_axes([1])), walk, actions)[0][:, ESTIMATE]
    assert np.std(estimates - walk) < 0.05


def test_the_far_forecast_of_a_clean_world_is_where_it_would_go_unpushed():
    numbers, actions, states = stream(spring, 2000, 1)
    results, step = follow(fitted(spring), numbers, actions, FAR)[0], np.array([[0.96, 0.99], [-0.04, 0.99]])
    assert_allclose(results[:, FAR_CHANGE, 0], states @ (np.linalg.matrix_power(step, 13) - step)[0], atol=0.03)
    assert unexplained(results[:, FORECAST:, 0], states[:, 1]) < 0.02


def test_local_maps_follow_a_pendulum_where_one_map_cannot():
    predictor, (numbers, actions, _) = fitted(pendulum, noise=0.1), stream(pendulum, 3000, 1, noise=0.1)
    linear = replace(predictor, gate=predictor.gate[:0], centres=np.zeros((0, 0)), local=predictor.local[:0])
    errors = [follow(each, numbers, actions)[0][actions >= 0, INNOVATION].std() for each in (predictor, linear)]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0.0), (1e30, 0.0), (1.0, 1e7)])
def test_units_and_offsets_change_nothing(scale, offset):
    numbers, actions, _ = stream(spring, 4000, 0, noise=0.1)
    scores = [
        follow(fit_predictor(x, actions, PUSHES), x, actions)[1].mean() for x in (numbers, numbers * scale + offset)
    ]
    assert scores[1] - np.log(scale) == pytest.approx(scores[0], abs=0.01)


def test_missing_and_wild_numbers_cost_little_and_are_filled():
    numbers, actions, _ = stream(spring, 12_000, 0, noise=0.1)
    numbers[np.random.default_rng(0).random(len(numbers)) < 0.02], numbers[777] = np.nan, 1e30
    test, predictor = stream(spring, 3000, 1, noise=0.1)[:2], fit_predictor(numbers, actions, PUSHES)
    assert follow(predictor, *test)[1].mean() < follow(fitted(spring, noise=0.1), *test)[1].mean() + 0.05
    results, nlls = follow(predictor, numbers, actions, FAR)
    assert np.isfinite(results[:, ESTIMATE:]).all() and np.isfinite(nlls).all()
    assert not nlls[np.isnan(numbers[:, 0])].any()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 300), st.sampled_from([1, 3, 32]), st.sampled_from([1, 2, 40]))
def test_any_stream_gives_a_predictor_with_finite_results(seed, steps, width, n_actions):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(steps, width)) * rng.choice([0.0, 1e-80, 1.0, 1e80], width)
    numbers[rng.random(numbers.shape) < rng.choice([0.0, 0.1, 1.0])] = np.nan
    actions = np.where(rng.random(steps) < rng.choice([0.0, 0.3, 1.0]), -1, rng.integers(n_actions, size=steps))
    results, nlls = follow(
        fit_predictor(numbers, actions, action_axes([n_actions])), rng.normal(size=numbers.shape), actions, FAR
    )
    assert np.isfinite(results).all() and np.isfinite(nlls).all()


def test_ridge_finds_real_weights_and_drops_those_that_fit_noise():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(200, 30)), rng.normal(size=30)
    y = np.column_stack((x @ weights, np.zeros(200))) + rng.normal(size=(200, 2))
    found, errors = ridge(Moments.of(x, y, np.zeros(30)), np.eye(30))
    assert_allclose(found[:, 0], np.linalg.lstsq(x, y[:, 0])[0], atol=0.05)
    assert np.abs(found[:, 1]).max() < 0.02
    assert_allclose(errors / 200, 1.15, atol=0.35)


def test_a_copy_predicts_alike_and_damaged_arrays_are_refused():
    predictor, test = fitted(pendulum, 3000, noise=0.05), stream(pendulum, 50, 1)[:2]
    assert_array_equal(follow(pickle.loads(pickle.dumps(predictor)), *test)[1], follow(predictor, *test)[1])
    arrays = predictor.arrays()
    for name in arrays:
        with pytest.raises(ValueError, match=name):
            Predictor.from_arrays(arrays | {name: arrays[name] * np.nan})
        with pytest.raises(ValueError, match=name):
            Predictor.from_arrays({key: value for key, value in arrays.items() if key != name})
    with pytest.raises(ValueError, match="weights must have shape"):
        Predictor.from_arrays(arrays | {"action_axes": action_axes([3])})


def twin_sensors(steps, seed):
    numbers, actions, _ = stream(spring, steps, seed)
    return numbers + np.random.default_rng(seed).normal(0, 0.01, (steps, 2)) + lfilter(
        [0.2], [1, -0.9], np.random.default_rng(seed + 9).normal(size=(steps, 1)), axis=0
    ), actions


@pytest.mark.parametrize("missing", [0, 1])
def test_a_missing_number_is_summed_out_of_the_likelihood(missing):
    predictor = replace(fit_predictor(*twin_sensors(4000, 0), PUSHES), tail=1e6, adaptation=0.0)
    numbers, actions = twin_sensors(60, 1)
    numbers[-1, missing] = np.nan
    results, nlls = follow(predictor, numbers, actions)
    deviation = np.sqrt(predictor.covariances[-1, 1 - missing, 1 - missing])
    assert nlls[-1] == pytest.approx(-norm.logpdf(results[-1, INNOVATION, 1 - missing], scale=deviation), abs=1e-3)


@pytest.mark.parametrize("fault", ["dead", "alternate"])
def test_no_row_need_be_whole(fault):
    numbers, actions, states = stream(spring, 6000, 0, noise=0.01)
    numbers = np.hstack((numbers, numbers))
    numbers[::2, 1] = numbers[1::2, int(fault == "dead")] = np.nan
    results = follow(fit_predictor(numbers, actions, PUSHES), numbers, actions, FAR)[0]
    assert unexplained(results[:, FORECAST:].reshape(len(results), -1), states[:, 1]) < 0.15


@pytest.mark.parametrize("digit", [0, 3])
def test_each_digit_of_a_large_action_is_seen(digit):
    rng = np.random.default_rng(0)
    actions = rng.integers(81, size=4000)
    numbers = lfilter([1], [1, -0.9], np.unravel_index(actions, [3] * 4)[digit] + rng.normal(0, 0.01, 4000))[:, None]
    results = follow(fit_predictor(numbers, actions, action_axes([3] * 4)), numbers, actions)[0]
    assert results[100:, INNOVATION].std() < 0.02


def test_a_clean_cue_is_not_taken_for_noise():
    numbers, actions, _ = stream(spring, 4000, 0, noise=0.1)
    numbers = np.column_stack((numbers, np.random.default_rng(0).choice([-1.0, 1.0], 4000)))
    assert_array_equal(
        follow(fit_predictor(numbers, actions, PUSHES), numbers, actions)[0][:, ESTIMATE, 1], numbers[:, 1]
    )
