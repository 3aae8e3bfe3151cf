"""Worlds that the local moves must get exactly right, by `fit` and a step at a time."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from teaching import encoded, teach

from tnt_gym import GrowingTNT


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
