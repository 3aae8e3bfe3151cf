"""Transition probabilities in worlds with no true states."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from tnt_gym import GrowingTNT
from tnt_gym.learners.growing.continuum import _MeanOutcomes, _tilt
from tnt_gym.learners.growing.settings import SETTINGS

pytestmark = pytest.mark.filterwarnings("ignore:the map is full")

PLANE = Box(-np.inf, np.inf, (2,), np.float64)
PUSHES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


def drift(steps, seed, *, jitter=0.004, wraps=False):
    """A point pushed about the unit square, in episodes of 50."""
    rng = np.random.default_rng(seed)
    actions = rng.integers(4, size=steps)
    changes = 0.04 * PUSHES[np.roll(actions, 1)] + rng.normal(0, jitter, (steps, 2))
    changes[::50] = rng.random((steps // 50, 2))
    points = changes.reshape(-1, 50, 2).cumsum(axis=1).reshape(-1, 2)
    return points % 1 if wraps else points, actions, np.arange(steps) % 50 == 0


def learned(**world):
    return GrowingTNT(PLANE, Discrete(4), max_nodes=256).fit(*drift(5000, 0, **world))


def frequencies(model, action):
    sources, codes, targets, counts, _, _ = model.experience()
    table = np.zeros((2, model.n_ids, model.n_ids))
    np.add.at(table, ((codes == action).astype(int), sources, targets), counts)
    rows = np.where(table[1].any(axis=1, keepdims=True), table[1], table[0])
    rows[model.nodes, model.nodes] += ~rows[model.nodes].any(axis=1)
    return csr_array(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1))


def check_rows(model, table):
    live = np.isin(np.arange(model.n_ids), model.nodes)
    assert_allclose(table.sum(axis=-1), np.broadcast_to(live, table.shape[:-1]), atol=1e-9)
    assert table.min() >= 0 and not table[..., ~live].any()


def errors(model, walk):
    """Return the squared error of the next point and the log loss of the next node: from counts, then tilted."""
    points, actions, starts = walk
    labels, going_on = model.filter(*walk), ~starts[1:]
    rows = actions[:-1][going_on], labels[:-1][going_on]
    counted = [frequencies(model, action) for action in range(4)]
    found = []
    for matrices in (counted, [model.transitions(action) for action in range(4)]):
        table = np.stack([matrix.toarray() for matrix in matrices])
        check_rows(model, table)
        misses = (table @ model.prototypes)[rows] - points[1:][going_on]
        found.append((np.mean(misses**2), -np.mean(np.log(table[(*rows, labels[1:][going_on])] + 1e-4))))
    return np.array(found)


@pytest.mark.parametrize("jitter", [0.004, 0.012])
def test_tilted_rows_predict_new_steps_better(jitter):
    counted, better = errors(learned(jitter=jitter), drift(20_000, 1, jitter=jitter))
    assert (better < 0.9 * counted).all()


@pytest.mark.parametrize("world", [{"wraps": True}, {"jitter": 0.1}])
def test_a_world_that_wraps_or_moves_mostly_by_chance_gets_no_worse(world):
    model, walk = learned(**world), drift(20_000, 1, **world)
    model.trainer.sampler.is_continuous = True  # even if the learner would take it for true states
    counted, better = errors(model, walk)
    assert (better < counted).all()


def test_a_wild_observation_spoils_no_other_row():
    points, actions, starts = drift(5000, 0)
    points[125] = 1e30
    model = GrowingTNT(PLANE, Discrete(4), max_nodes=256).fit(points, actions, starts)
    tame = model.nodes[np.abs(model.prototypes[model.nodes]).max(axis=1) < 10]
    for action in range(4):
        table = model.transitions(action).toarray()
        check_rows(model, table)
        shifts = (table @ model.prototypes - model.prototypes)[tame]
        assert_allclose(np.median(shifts, axis=0), 0.04 * PUSHES[action], atol=0.01)


def test_true_states_and_an_empty_map_are_not_tilted():
    rng = np.random.default_rng(0)
    model = GrowingTNT(PLANE, Discrete(4))
    assert model.transitions(0).shape == (1, 1) and not model.transitions(0).nnz
    actions = rng.integers(4, size=3000)
    model.fit(PUSHES[np.roll(actions, 1)].cumsum(axis=0) % 6 + rng.normal(0, 0.2, (3000, 2)), actions)
    assert not model.is_continuous
    assert not (model.transitions(0) - model.outcomes_by_code(0, tilted=False).matrix(model.n_ids)).count_nonzero()


@pytest.mark.parametrize("own_ways", [False, True])
def test_mean_outcomes_pool_over_actions_only_where_nodes_move_alike(own_ways):
    rng = np.random.default_rng(0)
    sources, actions = rng.integers(100, size=4000), rng.integers(4, size=4000)
    shifts = PUSHES + own_ways * rng.normal(size=(100, 4, 2))
    before = sources[:, None] + rng.normal(size=(4000, 2))
    after = before + shifts[sources, actions] + rng.normal(0, 0.1, (4000, 2))
    expected = [before[sources == node].mean(axis=0) + shifts[node, 2] for node in range(100)]
    misses = _MeanOutcomes(sources, actions, before, after, 100).under(2) - expected
    assert np.sqrt(np.mean(misses**2)) < (0.1 if own_ways else 0.03)  # a row's own mean would miss by 0.3


@given(st.integers(0, 1000), st.integers(1, 9))
def test_a_tilt_is_the_optimum_that_a_grid_search_finds(seed, size):
    rng = np.random.default_rng(seed)
    weights, offsets = rng.random(size) + 0.01, rng.normal(size=size)
    pulls = np.linspace(-20, 20, 40_001)
    options = weights * np.exp(-pulls[:, None] * offsets)
    best = options[np.argmin(np.log(options.sum(axis=1)) + SETTINGS.tilt_slack * pulls**2 / 2)]
    assert_allclose(_tilt(np.zeros(size, int), weights, offsets[:, None], 1), best / best.sum(), atol=0.01)


def test_a_continuum_scores_well_above_one_gaussian():
    model, walk = learned(), drift(5000, 1)
    one_gaussian = -0.5 * np.linalg.slogdet(2 * np.pi * np.e * np.cov(walk[0].T))[1]
    assert model.is_continuous and model.score(*walk) > one_gaussian + 2


def test_a_short_recording_of_a_wandering_signal_is_predicted_beyond_where_it_has_been():
    series = np.random.default_rng(0).normal(size=(2000, 6)).cumsum(axis=0)
    model = GrowingTNT(Box(-np.inf, np.inf, (6,), np.float64)).fit(series[:1400])
    assert model.score(series[1400:]) > -12  # the true process scores −8.5, and the nodes alone −26
