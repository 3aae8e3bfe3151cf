"""Slow, obvious versions of what the growing network computes, on dense arrays indexed by slot."""

import numpy as np

from tnt_gym.model.emissions.gaussian import axes_of


def counts(model):
    """(actions, slots, slots), as the network holds them."""
    n = model.trainer.sampler.net.n_slots
    dense = np.zeros((model.actions.n, n, n))
    ends, amounts = model.trainer.sampler.edges()
    np.add.at(dense, (ends[:, 1], ends[:, 0], ends[:, 2]), amounts[:, 0])
    return dense


def recount(model):
    """Visits, sums and transition counts, from the labels of a buffer that has not come round."""
    net, replay = model.trainer.sampler.net, model.trainer.sampler.replay
    n, n_numbers = net.n_slots, model.observations.n_numbers
    visits, sums, edges = np.zeros(n), np.zeros((n, n_numbers)), np.zeros((model.actions.n, n, n))
    for time, step in enumerate(replay.steps[: model.steps_learned]):
        visits[step["slot"]] += 1
        sums[step["slot"]] += replay.rows[time, :n_numbers]
        if step["back"]:
            edges[step["action"], replay.steps["slot"][time - step["back"]], step["slot"]] += 1
    return visits, sums, edges


def transition_matrices(model):
    net, own = model.trainer.sampler.net, counts(model)
    leap = 1 / min(net.n_live + 1, 16 if net.emissions.gaussian.n_axes else np.inf)
    pooled = (own.sum(axis=0) + leap) / (own.sum(axis=(0, 2))[:, None] + 1)
    totals = own.sum(axis=2, keepdims=True)
    usual = np.eye(own.shape[1])[own.argmax(axis=2)]
    a, b = net.transitions.usual_share, net.transitions.pooled_share
    return ((1 - a - b) * own + a * totals * usual + (b * totals + 1) * pooled) / (totals + 1)


def likelihoods(model, observations):
    """(steps, slots) for a model of numbers alone."""
    sampler, net = model.trainer.sampler, model.trainer.sampler.net
    nodes, axes = net.nodes[: net.n_slots], axes_of(net.emissions.gaussian)[1]
    visits = np.maximum(nodes["visits"], 1)
    gaps = (observations[:, None] - sampler.sums[: len(nodes)] / visits[:, None]) @ axes.T
    variances = 1 + 1 / visits
    return nodes["live"] * np.exp(-0.5 * (gaps**2).sum(axis=2) / variances) / variances ** (len(axes) / 2)


def forward_backward(model, observations, actions):
    """The filtered and the smoothed ids of one episode, with nothing pruned."""
    nodes = model.trainer.sampler.net.nodes[: model.trainer.sampler.net.n_slots]
    matrices, fits = transition_matrices(model), likelihoods(model, observations)
    forward, backward = np.empty_like(fits), np.ones_like(fits)
    prior = nodes["visits"]
    for t in range(len(fits)):
        forward[t] = prior * fits[t] / (prior @ fits[t])
        prior = forward[t] @ matrices[actions[t]]
    for t in range(len(fits) - 2, -1, -1):
        backward[t] = matrices[actions[t]] @ (fits[t + 1] * backward[t + 1])
        backward[t] /= backward[t].sum()
    return nodes["id"][forward.argmax(axis=1)], nodes["id"][(forward * backward).argmax(axis=1)]
