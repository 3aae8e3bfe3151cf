"""Worlds that the local moves must get exactly right, by `fit` and a step at a time."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Tuple
from teaching import encoded, teach

from tnt_gym import GrowingTNT, from_bytes
from tnt_gym.encoding.observations import MAX_FACTORS
from tnt_gym.envs import NoisyMazeEnv
from tnt_gym.experiments.scoring import accuracy, name_nodes
from tnt_gym.learners.growing.moves.variants import _held_out, _overall
from tnt_gym.learners.growing.settings import SETTINGS

MAZE = NoisyMazeEnv(size=5, goal=None)


@pytest.fixture(params=["fit", "online"])
def learn(request):
    def learn(observation_space, n_actions, *recording, seed=0):
        model = GrowingTNT(observation_space, Discrete(n_actions), seed=seed)
        return model.fit(*recording) if request.param == "fit" else teach(model, *encoded(model, *recording))

    return learn


@pytest.mark.parametrize(("n_places", "width"), [(12, 2), (16, 2), (24, 2), (8, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_places_visited_in_a_fixed_order_get_a_node_each(learn, n_places, width, seed):
    rng = np.random.default_rng(seed)
    places = np.column_stack(np.unravel_index(rng.choice(7**width, n_places, replace=False), (7,) * width))
    observations = rng.normal(places[np.arange(10_000) % n_places], 0.02)
    model = learn(Box(-np.inf, np.inf, (width,), np.float64), 1, observations, np.zeros(10_000, int), seed=seed)
    assert model.n_nodes == n_places


@pytest.mark.parametrize("repeats", [2, 3, 4])
def test_a_symbol_that_each_episode_repeats_gets_a_node_for_each_time(learn, repeats):
    symbols = np.tile([0, *[1] * repeats, 2], 3000)
    assert learn(Discrete(3), 1, symbols, np.zeros_like(symbols), symbols == 0).n_nodes == repeats + 2


def noisy_patterns(states, n_factors, size, share, seed):
    """Return a random pattern for each state, and what each step shows of its own."""
    rng, shape = np.random.default_rng(seed), (len(states), n_factors)
    patterns = rng.integers(size, size=(states.max() + 1, n_factors))
    return patterns, (patterns[states] + rng.integers(1, size, shape) * (rng.random(shape) < share)) % size


def exact_states(walk, patterns, seen, odds):
    moves, belief, found = [matrix.toarray() for matrix in MAZE.true_model().transitions], np.ones(len(patterns)), []
    for fits, action in zip(odds ** (seen[:, None] == patterns).sum(axis=2), walk.actions, strict=True):
        found.append((belief := belief * fits).argmax())
        belief = belief @ moves[action] / belief.sum()
    return np.array(found)


@pytest.mark.parametrize(
    ("n_factors", "size", "share"), [(12, 2, 0.05), (20, 2, 0.05), (33, 2, 0.1), (64, 2, 0.01), (8, 4, 0.1)]
)
@pytest.mark.parametrize("seed", range(2))
def test_noisy_patterns_get_a_node_each_and_are_followed_as_by_the_exact_filter(learn, n_factors, size, share, seed):
    walk = MAZE.walk(15_000, seed)
    patterns, seen = noisy_patterns(walk.states, n_factors, size, share, seed)
    model = learn(MultiDiscrete([size] * n_factors), 4, seen[:10_000], walk.actions[:10_000], seed=seed)
    nodes, exact = model.filter(seen, walk.actions), exact_states(walk, patterns, seen, (size - 1) * (1 / share - 1))
    right = accuracy(name_nodes(nodes[:10_000], walk.states[:10_000]), nodes[10_000:], walk.states[10_000:])
    assert 25 <= model.n_nodes <= 27
    assert right > np.mean((exact == walk.states)[10_000:]) - 0.01


def test_states_that_share_a_noisy_pattern_are_told_apart_by_their_numbers():
    walk, space = MAZE.walk(10_000, 0), Tuple((MAZE.observation_space, MultiBinary(16)))
    seen = walk.observations, noisy_patterns(walk.states % 3, 16, 2, 0.05, 0)[1]
    model = GrowingTNT(space, MAZE.action_space).fit(seen, walk.actions)
    nodes = model.filter(seen, walk.actions)
    assert 25 <= model.n_nodes <= 27 and accuracy(name_nodes(nodes, walk.states), nodes, walk.states) > 0.98


@pytest.mark.parametrize("shape", [(20, 20), (5, 4, 5, 4), (2,) * 9])
def test_clean_states_that_differ_in_one_factor_keep_a_node_each(learn, shape):
    walk = NoisyMazeEnv(size=20, goal=None, max_steps=30).walk(5000, 0)
    model = learn(MultiDiscrete(shape), 4, np.column_stack(np.unravel_index(walk.states, shape)), *walk[1:3])
    assert model.n_nodes == len(np.unique(walk.states[: model.steps_learned]))


def test_a_world_of_endless_patterns_gets_a_bounded_map():
    """Each action turns one of 40 cards for good, and each episode deals them anew."""
    rng = np.random.default_rng(0)
    actions, cards = rng.integers(40, size=(1200, 16)), rng.integers(1, 3, (1200, 1, 40))
    turned = np.eye(40, dtype=int)[actions]
    seen = ((turned.cumsum(axis=1) > turned) * cards).reshape(-1, 40)
    model = GrowingTNT(MultiDiscrete([3] * 40), Discrete(40)).fit(seen, actions.ravel(), np.arange(len(seen)) % 16 == 0)
    assert model.n_nodes <= SETTINGS.quantising_nodes < len(np.unique(seen, axis=0)) / 10


@pytest.mark.parametrize(("max_factors", "block"), [(MAX_FACTORS, "gaussian"), (SETTINGS.max_factors, "symbols")])
def test_a_saved_map_keeps_its_encoding_and_goes_on_as_if_never_stopped(max_factors, block, monkeypatch):
    walk = MAZE.walk(6000, 0)
    seen = noisy_patterns(walk.states, 40, 2, 0.1, 0)[1]
    with monkeypatch.context() as patch:
        patch.setattr(GrowingTNT, "_max_factors", max_factors)
        model = GrowingTNT(MultiBinary(40), MAZE.action_space).fit(seen[:3000], walk.actions[:3000])
    loaded, snapshot = from_bytes(model.to_bytes()), from_bytes(model.snapshot().to_bytes())
    assert list(snapshot.blocks) == [block]
    assert snapshot.score(seen, walk.actions) == pytest.approx(loaded.score(seen, walk.actions))
    first, second = (each.fit(seen[3000:], walk.actions[3000:]).filter(seen, walk.actions) for each in (model, loaded))
    assert (first == second).all()


def test_held_out_chances_are_those_of_counting_all_other_steps():
    rng = np.random.default_rng(0)
    outcomes, contexts = rng.geometric(0.3, 200), rng.geometric(0.3, 200)
    overall, expected = _overall(outcomes), []
    for n in range(200):
        others = np.delete(outcomes, n)[np.delete(contexts, n) == contexts[n]]
        variety = max(len(set(others)), 1)
        expected.append((np.sum(others == outcomes[n]) + variety * overall[n]) / (len(others) + variety))
    assert _held_out(outcomes, overall, contexts) == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(3000,), (12, 12, 12), (2,) * 11])
def test_clean_states_keep_a_node_each_where_actions_leap(shape):
    rng, n_states = np.random.default_rng(0), np.prod(shape)
    successors, actions, states = [rng.permutation(n_states) for _ in range(3)], rng.integers(3, size=10_000), [0]
    for action in actions[:-1]:
        states.append(successors[action][states[-1]])
    model = GrowingTNT(MultiDiscrete(shape), Discrete(3)).fit(np.column_stack(np.unravel_index(states, shape)), actions)
    assert model.n_nodes == len(set(states))


def test_episodes_of_one_step_show_their_noisy_patterns_too():
    states = np.random.default_rng(1).integers(10, size=5000)
    seen = noisy_patterns(states, 24, 2, 0.05, 0)[1]
    assert 10 <= GrowingTNT(MultiBinary(24)).fit(seen, episode_starts=np.ones(5000, bool)).n_nodes <= 12
