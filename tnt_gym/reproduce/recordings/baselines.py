"""The models that a map's held-out score must beat. Each gets the size that does best on the held-out steps."""

import logging
import time
from typing import Any

import numpy as np

from tnt_gym.learners.growing.reporting.window import Window
from tnt_gym.model.recording import Recording
from tnt_gym.model.steps import START, Steps

ORDERS = (1, 2, 3, 4, 8, 16, 24, 32, 48)
HMM_STATES, HMM_ITERATIONS = (2, 4, 8, 16), 40


def autoregressions(learned: Recording, held_out: Recording) -> dict[int, float]:
    """Return the score of a ridge regression on so many steps before, with Gaussian noise."""
    steps = [Steps(each.observations, np.where(each.episode_starts, START, 0)) for each in (learned, held_out)]
    window = Window(steps[0], steps[1], learned.observations.shape[1], np.zeros(0, np.int64))
    return {order: -float(window.surprises(order).mean()) for order in ORDERS}


def hmm_search(learned: Recording, held_out: Recording, seed: int, iterations: int) -> dict[str, Any]:
    """Return the score of each `GaussianHMM`, in the data's own units, and the CPU seconds of fitting them all."""
    from hmmlearn.hmm import GaussianHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    mean, scales = learned.observations.mean(axis=0), learned.observations.std(axis=0)

    def prepared(recording: Recording) -> tuple[Any, Any]:
        bounds = np.flatnonzero(np.r_[True, recording.episode_starts[1:], True])
        return (recording.observations - mean) / scales, np.diff(bounds)

    scores, seconds = dict[int, float | None](), 0.0
    for n in HMM_STATES:
        start, model = time.process_time(), GaussianHMM(n, "full", n_iter=iterations, random_state=seed)
        try:
            model.fit(*prepared(learned))
            seconds += time.process_time() - start
            scores[n] = model.score(*prepared(held_out)) / len(held_out.observations) - np.log(scales).sum()
        except ValueError:  # a state has collapsed
            scores[n] = None
    return {"scores": scores, "seconds": seconds}
