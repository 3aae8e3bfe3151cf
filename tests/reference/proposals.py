"""Forward-backward for a proposal, dense and in double precision."""

import numpy as np

from tnt_gym import START
from tnt_gym.learners.growing.settings import SETTINGS


def tables(evidence, proposal):
    """Return P(next state, outcome | state, action) by case, P(symbol | state) by action, and the two first beliefs."""
    n = proposal.n_states
    counts = np.zeros((len(evidence.case_actions), n, n))
    np.add.at(counts, (proposal.cases, proposal.sources, proposal.targets), proposal.counts)
    moves = counts + SETTINGS.leap_count * evidence.case_shares[:, None, None] / n
    for case, action in enumerate(evidence.case_actions):
        moves[case] /= counts[evidence.case_actions == action].sum(axis=(0, 2))[:, None] + SETTINGS.leap_count
    pooled = proposal.emitted.sum(axis=0) + SETTINGS.stray_count / proposal.emitted.shape[1]
    anywhere, pooled = pooled.sum(axis=0) / pooled.sum(), pooled / pooled.sum(axis=0)
    emissions = np.array([pooled] * (evidence.n_actions + 1))
    for action in range(evidence.n_actions * proposal.by_action):
        emissions[action] = (proposal.emitted[action] + 2 * pooled) / (proposal.emitted[action].sum(axis=0) + 2)
    return moves, emissions, (proposal.starts + anywhere) / (proposal.starts.sum() + 1), anywhere


def likelihoods(evidence, proposal, emissions):
    if evidence.symbolic:
        return emissions[np.maximum(evidence.actions, -1), evidence.looks]
    by_look = evidence.fits[:, -1:].repeat(evidence.n_looks, axis=1)
    np.put_along_axis(by_look, evidence.near, evidence.fits[:, :-1], axis=1)
    return by_look[:, proposal.looks]


def forward_backward(evidence, proposal):
    """Treat the evidence as one stretch. Return its log-likelihood, and by step the priors, futures and pairs."""
    moves, emissions, first, anywhere = tables(evidence, proposal)
    fits, cases = likelihoods(evidence, proposal, emissions), evidence.cases
    priors, totals = np.empty(fits.shape), np.empty(len(fits))
    for t, case in enumerate(cases):
        linked = priors[t - 1] * fits[t - 1] / totals[t - 1] @ moves[case] if case >= 0 else None
        priors[t] = linked if case >= 0 else first if case == START else anywhere
        totals[t] = priors[t] @ fits[t]
    futures, pairs = fits / totals[:, None], np.zeros(moves.shape)
    for t in np.flatnonzero(cases >= 0)[::-1]:
        pairs[cases[t]] += np.outer(priors[t - 1] * futures[t - 1], futures[t]) * moves[cases[t]]
        futures[t - 1] *= moves[cases[t]] @ futures[t]
    return np.log(totals).sum(), priors, futures, pairs
