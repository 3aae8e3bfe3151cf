"""Strategies for nested Gymnasium spaces."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import strategies as st

SHAPES = st.lists(st.integers(1, 3), max_size=2).map(tuple)
LEAVES = st.one_of(
    st.builds(Box, st.sampled_from([-np.inf, -1.5, 0]), st.sampled_from([np.inf, 0.1, 7]), SHAPES),
    st.builds(Box, st.just(0), st.just(9), SHAPES, st.sampled_from([np.uint8, np.int64, np.float64])),
    st.just(Box(np.float32([-np.inf, 0.1]), np.float32([3, np.inf]))),
    st.builds(Discrete, st.integers(1, 6), start=st.integers(-3, 3)),
    st.builds(MultiDiscrete, st.lists(st.integers(1, 4), min_size=1, max_size=3)),
    st.just(MultiDiscrete([[2, 3], [4, 2]], start=[[-1, 0], [1, 2]])),
    st.builds(MultiBinary, st.sampled_from([1, 3, (2, 2)])),
)


def nested_spaces():
    def nest(children):
        lists = st.lists(children, min_size=1, max_size=3)
        return lists.map(Tuple) | lists.map(lambda spaces: Dict(list(zip("zab", spaces, strict=False))))

    return st.recursive(LEAVES, nest, max_leaves=5)


def samples(space, count):
    space.seed(0)
    return [space.sample() for _ in range(count)]
