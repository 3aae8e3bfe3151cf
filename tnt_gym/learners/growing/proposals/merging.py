"""Merge the states of a proposal that do not earn their price."""

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.proposals.evidence import Evidence
from tnt_gym.learners.growing.proposals.fitting import Fit, Scored, Work
from tnt_gym.learners.growing.settings import SETTINGS


def simplified(evidence: Evidence, scored: Scored, rng: np.random.Generator) -> Work[Scored]:
    """Merge pairs in batches, the likeliest duplicates first. A batch that the objective refuses is made smaller."""
    while True:
        proposal = scored.proposal
        losses = yield from Fit(evidence, proposal).merge_losses()
        if not evidence.symbolic:
            losses[proposal.looks[:, None] != proposal.looks] = np.inf
        pairs = _cheapest_pairs(losses, proposal.visits)
        lost, worth = losses[tuple(pairs.T)], SETTINGS.state_price + proposal.n_parameters / proposal.n_states
        count = min(max(np.count_nonzero(lost < 2.0 * lost[:1].clip(worth)), 1), len(pairs))
        while count:
            heirs = np.arange(proposal.n_states)
            heirs[pairs[:count, 1]] = pairs[:count, 0]
            merged = yield from Fit(evidence, proposal.merged(heirs[heirs][heirs[heirs]])).scored(rng)
            if merged.beats(scored) and merged.proposal.n_states < proposal.n_states:
                break
            count //= 3 if count > 2 else 2
        if not count:
            return scored
        scored = merged


def _cheapest_pairs(losses: FloatArray, visits: FloatArray) -> IntArray:
    """Return rows of (keeper, leaver) by their losses. A state that a merge changes much takes part in no other."""
    n_states, pairs = len(visits), []
    order = np.argsort(np.argsort(visits, kind="stable"))
    losses = np.where(order[:, None] > order, losses, np.inf)
    partners = np.argsort(losses, axis=0, kind="stable")[:8]
    keepers, leavers, free = partners.ravel(), np.resize(np.arange(n_states), partners.size), [True] * n_states
    for n in np.argsort(losses[keepers, leavers], kind="stable").tolist():
        keeper, leaver = keepers[n], leavers[n]
        if free[keeper] and free[leaver] and losses[keeper, leaver] < np.inf:
            free[keeper], free[leaver] = visits[leaver] < 0.1 * visits[keeper], False
            pairs.append((keeper, leaver))
    return np.array(pairs, np.int64).reshape(-1, 2)
