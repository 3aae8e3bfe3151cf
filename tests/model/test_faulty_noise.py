"""A known `Gaussian` with scales, outliers, codes or correlation in time: its likelihood, its draws and its file."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz
from scipy.special import logsumexp
from scipy.stats import cauchy, kstest, multivariate_normal, multivariate_t, norm

import tnt_gym
from tnt_gym import POMDP
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Faults, Gaussian

COVARIANCE = np.array([[4.0, 1.0], [1.0, 1.0]])
OUTLIERS = Faults(outliers=[0.1, 0.05, 0.15], widths=[3.0, 5.0])
CODES = Faults(codes=[(0, 999, 999, 0.1), (0, -60, -50, 0.2), (1, 999, 999, 0.3)])
EVERY_FAULT = replace(OUTLIERS, codes=CODES.codes, autocorrelations=[0.6, 0.2], rounding=[0.01, 0.0])


def chain(means, covariance, transitions=((1.0,),), **noise):
    n, block = len(means), Gaussian(np.array(means, float), covariance, **noise)
    ends, nothing = np.divmod(np.arange(n * n), n), np.zeros(n * n)
    outcomes = Outcomes(*ends, nothing, nothing > 0, np.ravel(transitions))
    space = Box(-np.inf, np.inf, block.means.shape[1:], np.float64)
    return POMDP(space, None, outcomes=[outcomes], start=np.full(n, 1 / n), emissions={"gaussian": block})


@pytest.mark.parametrize("seen", [[1.0, -2.0], [np.nan, 3.0], [40.0, 0.5]])
def test_each_state_scales_the_noise(seen):
    means, scales, own = [[0, 0], [1, 2]], [0.04, 3.0], ~np.isnan(seen)
    pomdp = chain(means, COVARIANCE, np.eye(2), scales=scales)
    logs = [
        multivariate_normal(np.compress(own, mean), scale * COVARIANCE[np.ix_(own, own)]).logpdf(np.compress(own, seen))
        for mean, scale in zip(means, scales, strict=True)
    ]
    assert_allclose(pomdp.score(np.array([seen])), logsumexp(logs) - np.log(2), rtol=1e-5)


def test_scales_leave_the_background_alone():
    pomdp = chain([[0, 5], [1, 5]], np.eye(2), np.eye(2), scales=[4.0, 4.0], background=[[0, 1]])
    expected = np.log(norm.pdf(3, [0, 1], 2).mean() * norm.pdf(7, 5))
    assert_allclose(pomdp.score(np.array([[3.0, 7.0]])), expected, rtol=1e-5)


@pytest.mark.parametrize(("x", "y"), [(0.3, -1.0), (50.0, 0.2), (1.0, 1e4), (-300.0, 200.0)])
def test_outliers_are_a_mixture_of_cauchy_noise(x, y):
    pomdp = chain([[0, 0]], np.diag([4.0, 1.0]), faults=OUTLIERS)
    whole = multivariate_t(shape=25 * np.diag([4.0, 1.0]), df=1).pdf([x, y])
    alone = 0.1 * cauchy.pdf(x, scale=6) * norm.pdf(y) + 0.05 * norm.pdf(x, scale=2) * cauchy.pdf(y, scale=3)
    expected = 0.7 * norm.pdf(x, scale=2) * norm.pdf(y) + alone + 0.15 * whole
    assert_allclose(pomdp.score(np.array([[x, y]])), np.log(expected), rtol=1e-5)
    margin = 0.75 * norm.pdf(x, scale=2) + 0.1 * cauchy.pdf(x, scale=6) + 0.15 * cauchy.pdf(x, scale=10)
    assert_allclose(pomdp.score(np.array([[x, np.nan]])), np.log(margin), rtol=1e-5)


def test_a_code_is_a_missing_number_with_a_chance_of_its_own():
    pomdp = chain([[0, 0]], COVARIANCE, faults=CODES)
    scores = [pomdp.score(np.array([seen])) for seen in ([999.0, 999.0], [-55.0, 1.0], [1.0, np.nan])]
    assert_allclose(np.exp(scores), [0.1 * 0.3, 0.2 / 10 * 0.7 * norm.pdf(1), 0.7 * norm.pdf(1, scale=2)], rtol=1e-5)


def test_correlated_noise_has_the_likelihood_of_its_joint_gaussian():
    correlations, seen = [0.7, 0.3, -0.1], np.random.default_rng(0).normal(size=(4, 2))
    pomdp = chain([[1, -1]], COVARIANCE, faults=Faults(autocorrelations=correlations))
    joint = multivariate_normal(np.tile([1, -1], 4), np.kron(toeplitz([1, *correlations]), COVARIANCE))
    assert_allclose(4 * pomdp.score(seen), joint.logpdf(seen.ravel()), rtol=1e-5)


def test_the_filter_is_exact_at_lag_one():
    means, transitions = np.array([0.0, 1.0]), np.array([[0.8, 0.2], [0.4, 0.6]])
    pomdp = chain(means[:, None], [[1.0]], transitions, faults=Faults(autocorrelations=[0.8]))
    seen, paths = pomdp.walk(6, 0).observations, np.indices([2] * 6).reshape(6, -1).T
    logs = multivariate_normal(cov=toeplitz(0.8 ** np.arange(6))).logpdf(seen[:, 0] - means[paths])
    logs += np.log(0.5 * transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1))
    assert_allclose(6 * pomdp.score(seen), logsumexp(logs), rtol=1e-5)
    assert_allclose(pomdp.beliefs(seen).toarray()[-1, 1], np.exp(logs - logsumexp(logs)) @ paths[:, -1], rtol=1e-4)


def test_draws_follow_the_model():
    x = chain([[0, 0]], np.diag([4.0, 1.0]), faults=OUTLIERS).walk(20_000, 0).observations[:, 0]
    margin = lambda x: 0.75 * norm.cdf(x, scale=2) + 0.1 * cauchy.cdf(x, scale=6) + 0.15 * cauchy.cdf(x, scale=10)  # noqa: E731
    assert kstest(x, margin).pvalue > 0.01
    x = chain([[0, 0]], COVARIANCE, faults=CODES).walk(20_000, 0).observations
    assert_allclose([*np.mean(x == 999, axis=0), np.mean(x[:, 0] <= -50)], [0.1, 0.3, 0.2], atol=0.01)
    walk = chain([[0], [0]], [[1.0]], np.full((2, 2), 0.5), scales=[1.0, 9.0]).walk(20_000, 0)
    assert_allclose([walk.observations[walk.states == state].std() for state in (0, 1)], [1, 3], rtol=0.03)


def test_walks_and_envs_correlate_their_noise():
    pomdp = chain([[5.0]], [[4.0]], faults=Faults(autocorrelations=[0.5, -0.2]))
    env, envs = gym.make("POMDP-v0", model=pomdp, max_steps=9000), gym.make_vec("POMDP-v0", 50, model=pomdp)
    env.reset(seed=0), envs.reset(seed=0)
    single, many = [env.step(0)[0] for _ in range(3000)], [envs.step(np.zeros(50, int))[0] for _ in range(100)]
    for seen in (pomdp.walk(5000, 0).observations, np.array(single), np.array(many)):
        noise = (seen - 5.0) / 2.0
        assert_allclose(
            [np.mean(noise[2:] * noise[2 - lag : len(noise) - lag]) for lag in range(3)], [1, 0.5, -0.2], atol=0.08
        )


def test_a_file_keeps_every_fault():
    pomdp = chain([[0, 0], [3, 1]], COVARIANCE, [[0.9, 0.1], [0.2, 0.8]], scales=[0.5, 2.0], faults=EVERY_FAULT)
    loaded, seen = tnt_gym.from_bytes(pomdp.to_bytes()), pomdp.walk(200, 0).observations
    assert_array_equal(loaded.walk(200, 0).observations, seen)
    assert loaded.score(seen) == pomdp.score(seen) > -np.inf


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"outliers": [0.5, 0.5, 0.1], "widths": [2, 2]}, "sum to less"),
        ({"outliers": [0.1, 0.1], "widths": [2, 2]}, "do not fit"),
        ({"outliers": [0.1, 0.1, 0.1]}, "widths"),
        ({"codes": [(2, 0, 0, 0.1)]}, "do not fit"),
        ({"codes": [(0, 1, 0, 0.1)]}, "low to high"),
        ({"autocorrelations": [0.9, -0.9]}, "no noise has"),
        ({"autocorrelations": np.zeros(49)}, "at most 96"),
    ],
)
def test_impossible_faults_are_refused(faults, cause):
    with pytest.raises(ValueError, match=cause):
        Gaussian(np.zeros((1, 2)), COVARIANCE, faults=Faults(**faults))
