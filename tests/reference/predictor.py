"""The predictor of numbers, step by step from its documented arrays."""

import numpy as np
from scipy import stats

RATES = [1, 1, 1, 0.7, 0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.12, 0.1]


def _axes(predictor, action):
    n = predictor.n_actions
    return np.array([np.cos(np.pi * (action + 0.5) * k / n) if action is not None else 0.0 for k in range(1, n)])


def _stage(age):
    return min(int(np.ceil(np.log2(age))) + 1, 7) if age else 0


def _mean(predictor, levels, age, action):
    history = np.concatenate((levels.ravel(), [1.0], _axes(predictor, action)))
    weights = predictor.weights[_stage(age)]
    if age and len(predictor.local):
        squares = ((predictor.gate @ history - predictor.centres.T) ** 2).sum(axis=1)
        shares = np.maximum(1 - (squares - squares.min()), 0) ** 2
        weights = weights + np.tensordot(shares / shares.sum(), predictor.local, 1)
    return weights @ history


def _pushed(predictor, levels, numbers, action):
    below = np.vstack((np.append(numbers, _axes(predictor, action)), levels[:-1]))
    return levels + np.array(RATES)[:, None] * (below - levels)


def follow(predictor, numbers, actions):
    """Return the nll of each of a few tame numbers, and the forecasts (steps, 13, numbers) that follow it."""
    nlls, forecasts, width = [], [], predictor.n_numbers + predictor.n_actions - 1
    for row, action in zip(numbers, actions, strict=True):
        if action < 0:
            levels, age, running, action = np.zeros((12, width)), 0, np.ones(len(row)), None
        whitening = predictor.whitening[_stage(age)]
        whitened = whitening @ (row - _mean(predictor, levels, age, action))
        variances = np.maximum(0.02 + 0.98 * running, predictor.rounding * np.diag(whitening) ** 2)
        scales = np.sqrt(variances * (1 - 2 / predictor.tail))
        nlls.append(-stats.t.logpdf(whitened, predictor.tail, scale=scales).sum() - np.linalg.slogdet(whitening)[1])
        running += predictor.adaptation * (np.minimum(whitened**2, 25 * variances) - running)
        levels = (
            _pushed(predictor, levels, row, action) if age else np.tile(np.append(row, _axes(predictor, None)), (12, 1))
        )
        ahead, age, path = levels, age + 1, []
        for step in range(13):
            path.append(_mean(predictor, ahead, age + step, None))
            ahead = _pushed(predictor, ahead, path[-1], None)
        forecasts.append(path)
    return np.array(nlls), np.array(forecasts)
