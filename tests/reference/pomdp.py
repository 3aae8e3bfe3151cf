"""Inference in a `POMDP` from its public arrays alone: by dense forward-backward, and by listing every path."""

from itertools import product

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def log_likelihoods(pomdp, recording):
    """(steps, states). An observation is its numbers, its symbols (counted from 0), or a tuple of both."""
    blocks, seen, total = pomdp.blocks, recording.observations, 0.0
    numbers, symbols = seen if isinstance(seen, tuple) else (seen, seen)
    with np.errstate(divide="ignore"):
        if block := blocks.get("gaussian"):
            total += np.array([_log_densities(block, row) for row in numbers])
        if block := blocks.get("symbols"):
            factors = np.reshape(symbols, (len(symbols), 1, -1))
            chances = np.where(factors == block.symbols, 1 - block.errors, block.errors / (block.sizes - 1))
            total += np.log(np.where(np.isnan(factors), 1, chances)).sum(axis=2)
        if block := blocks.get("categorical"):
            tables = np.array([matrix.toarray() for matrix in block.probabilities])
            arrivals = np.where(_starts(recording), -1, np.roll(recording.actions, 1))
            chances = tables[arrivals * (len(tables) > 1), :, np.nan_to_num(symbols).astype(int)]
            total += np.log(np.where(np.isnan(symbols)[:, None], 1, chances))
    return total


def _log_densities(block, row):
    if not (seen := ~np.isnan(row)).any():
        return np.zeros(len(block.means))
    noise = multivariate_normal(cov=block.covariance[np.ix_(seen, seen)])
    return np.atleast_1d(noise.logpdf((row - block.means)[:, seen]))


def _starts(recording):
    return np.append(True, recording.episode_starts[1:])


def _kept(pomdp, recording, t):
    """P(next state, and what was recorded of the outcome | state) for the step after observation t, with no leap."""
    states, targets, rewards, terminated, chances = pomdp.outcomes(recording.actions[t])
    chances = chances * ~pomdp.terminal[states]
    if pomdp.exact_outcomes and recording.rewards is not None:
        chances = chances * (rewards == recording.rewards[t])
    if pomdp.exact_outcomes and recording.terminated is not None:
        chances = chances * (terminated == recording.terminated[t])
    matrix = np.zeros((pomdp.n_states,) * 2)
    np.add.at(matrix, (states, targets), chances)
    return matrix


def forward_backward(pomdp, recording):
    """Return the score, and the beliefs (steps, states) without and with hindsight."""
    logs, starts, leap = log_likelihoods(pomdp, recording), _starts(recording), pomdp.leap
    fits, matrices = np.exp(logs - logs.max(axis=1, keepdims=True)), {}
    forward, backward, evidence = np.empty_like(fits), np.ones_like(fits), np.empty(len(fits))
    for t in range(len(fits)):
        if not starts[t]:
            kept = _kept(pomdp, recording, t - 1)
            matrices[t] = (1 - leap) * kept / (forward[t - 1] @ kept).sum() + leap / pomdp.n_states
        joint = fits[t] * (pomdp.start if starts[t] else forward[t - 1] @ matrices[t])
        evidence[t], forward[t] = joint.sum(), joint / joint.sum()
    for t in reversed(matrices):
        backward[t - 1] = matrices[t] @ (fits[t] * backward[t]) / evidence[t]
    return np.mean(np.log(evidence) + logs.max(axis=1)), forward, forward * backward


def by_enumeration(pomdp, recording):
    """As `forward_backward`, for a few steps. With a `leap`, nothing but the observations may rule an outcome out."""
    logs, starts, n = log_likelihoods(pomdp, recording), _starts(recording), pomdp.n_states
    paths = np.array(list(product(range(n), repeat=len(logs))))
    weights, score, forward = np.zeros(len(paths)), 0.0, []

    def margin(t):
        return np.bincount(paths[:, t], np.exp(weights - logsumexp(weights)), n)

    for t in range(len(logs)):  # the states to come are free, which scales all sums alike
        matrix = np.tile(pomdp.start, (n, 1))
        if not starts[t]:
            matrix = (1 - pomdp.leap) * _kept(pomdp, recording, t - 1) + pomdp.leap / n
        with np.errstate(divide="ignore"):
            before = weights + np.log(matrix[paths[:, t - 1], paths[:, t]])
        weights = before + logs[t, paths[:, t]]
        score += logsumexp(weights) - logsumexp(before)
        forward.append(margin(t))
    return score / len(logs), np.array(forward), np.array([margin(t) for t in range(len(logs))])
