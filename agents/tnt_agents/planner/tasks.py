"""What a plan is for: the env's rewards, a place, or nothing but curiosity. Each is the same experience, rewritten."""

import numpy as np

from tnt_gym.arrays import BoolArray, FloatArray
from tnt_gym.learners.growing.model import Experience, GrowingTNT
from tnt_gym.learners.growing.tape import UNLINKED

_AS_GOOD = 0.4  # of the best node's likelihood
_FAR = 12.0  # nats, on top of one for each number observed


def without_rewards(seen: Experience) -> Experience:
    """Return the experience with nothing left to plan for but what is in doubt."""
    return seen._replace(rewards=np.zeros_like(seen.counts))


def towards(seen: Experience, goals: BoolArray) -> Experience:
    """Return the experience as if arriving at one of `goals` (a flag per id) gave the only reward, and an ending."""
    arrivals = seen.counts * goals[seen.targets]
    return seen._replace(rewards=arrivals, endings=np.maximum(seen.endings, arrivals))


def places_like(model: GrowingTNT, seen: Experience, row: FloatArray) -> BoolArray:
    """Flag the ids whose nodes explain an observation about as well as the best does, or none if it is a new place."""
    tracker, n_numbers = model.tracker(), model.observations.n_numbers
    _, _, surprise = tracker.step(row, UNLINKED, False)
    visits = 1.0 + np.maximum(*(np.bincount(ends, seen.counts, model.n_ids) for ends in (seen.sources, seen.targets)))
    fit = tracker.beliefs()[0] * visits.sum() / visits  # the belief, with its leaning to busy nodes taken out
    symbols = model.observations.spread(row[None])[0, n_numbers:] > 0
    shown = (tracker.expected_rows()[0, n_numbers:][symbols] > 0.5).all()
    known = len(seen.counts) > 0 and shown and surprise - np.log(fit.max()) < _FAR + n_numbers
    return known & (fit >= _AS_GOOD * fit.max())
