"""Merge the states of a proposal that do not earn their price."""

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.proposals.evidence import Evidence
from tnt_gym.learners.growing.proposals.fitting import PARAMETER_COST, Fit, Scored, Work
from tnt_gym.learners.growing.proposals.proposal import Proposal
from tnt_gym.learners.growing.settings import SETTINGS


def simplified(evidence: Evidence, scored: Scored, rng: np.random.Generator) -> Work[Scored]:
    """Merge pairs in batches, the likeliest duplicates first. A batch that the objective refuses is made smaller."""
    while True:
        proposal = scored.proposal
        losses = yield from Fit(evidence, proposal).merge_losses()
        if not evidence.symbolic:
            losses[proposal.looks[:, None] != proposal.looks] = np.inf
        pairs, gains = _best_pairs(proposal, losses)
        count = min(max(int((gains > 2.0 * gains[:1].clip(None, -SETTINGS.state_price)).sum()), 1), len(pairs))
        while count:
            heirs = np.arange(proposal.n_states)
            heirs[pairs[:count, 1]] = pairs[:count, 0]
            merged = yield from Fit(evidence, proposal.merged(heirs[heirs][heirs[heirs]])).scored(rng, scored.certain)
            if merged.beats(scored) and merged.proposal.n_states < proposal.n_states:
                break
            count //= 3 if count > 2 else 2
        if not count:
            return scored
        scored = merged


def _best_pairs(proposal: Proposal, losses: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return rows of (keeper, leaver), and what each merge is expected to gain, the best first.

    It gains what the parameters that the two could share cost. A state that it changes much takes part in no other.
    """
    n_states, visits, chosen = proposal.n_states, proposal.visits, []
    order = np.argsort(np.argsort(visits, kind="stable"))
    losses = np.where(order[:, None] > order, losses, np.inf)
    keepers = np.argsort(losses, axis=0, kind="stable")[: SETTINGS.merge_partners].ravel()
    leavers, free = np.resize(np.arange(n_states), len(keepers)), [True] * n_states
    edges = np.zeros((n_states, int(proposal.cases.max(initial=0)) + 1))
    np.add.at(edges, (proposal.sources, proposal.cases), np.minimum(proposal.counts, 1.0))
    gains = PARAMETER_COST * np.minimum(edges[keepers], edges[leavers]).sum(axis=1) - losses[keepers, leavers]
    for n in np.argsort(-gains, kind="stable").tolist():
        keeper, leaver = keepers[n], leavers[n]
        if free[keeper] and free[leaver] and gains[n] > -np.inf:
            free[keeper], free[leaver] = visits[leaver] < 0.1 * visits[keeper], False
            chosen.append(n)
    return np.column_stack((keepers[chosen], leavers[chosen])), gains[chosen]
