from collections import deque

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from numpy.testing import assert_array_equal

from tnt_agents.actor_critic.inputs import Inputs
from tnt_gym import TNTObservationWrapper, TNTVectorObservationWrapper
from tnt_gym.encoding import observations
from tnt_gym.encoding.actions import ActionCodec
from tnt_gym.encoding.observations import ObservationCodec

RNG = np.random.default_rng(0)
SYMBOLS, OTHERS, NUMBERS = RNG.integers(5, size=40), RNG.integers(5, size=40), RNG.uniform(-1, 1, (40, 2))
PAIR, POINT = Tuple([Discrete(5), Discrete(5)]), Box(-1, 1, (2,))
BACKWARDS = np.arange(40)[::-1]


def series(values, **options):
    return pd.Series(values, index=BACKWARDS, **options)


def table(*columns, names=(1, 0)):
    return pd.DataFrame(dict(zip(names, columns, strict=True)), index=BACKWARDS)


@pytest.mark.parametrize("chunk", [16, 2**19])
@pytest.mark.parametrize(
    ("space", "labelled", "plain"),
    [
        (Discrete(5), series(SYMBOLS), SYMBOLS),
        (Discrete(5), series(SYMBOLS, dtype="Int64"), SYMBOLS),
        (Discrete(5), series(SYMBOLS, dtype="category"), SYMBOLS),
        (POINT, table(*NUMBERS.T), NUMBERS),
        (POINT, table(*NUMBERS.T).convert_dtypes(), NUMBERS),
        (POINT, series(list(NUMBERS)), NUMBERS),
        (PAIR, table(SYMBOLS, OTHERS), (SYMBOLS, OTHERS)),
        (PAIR, (series(SYMBOLS), pd.Series(OTHERS)), (SYMBOLS, OTHERS)),
        (PAIR, series(list(zip(SYMBOLS, OTHERS, strict=True))), (SYMBOLS, OTHERS)),
        (PAIR, [row for _, row in table(SYMBOLS, OTHERS).iterrows()], (SYMBOLS, OTHERS)),
        (Dict(a=Discrete(5), b=Discrete(5)), table(OTHERS, SYMBOLS, names="ba"), {"a": SYMBOLS, "b": OTHERS}),
        (
            Dict(a=PAIR, b=POINT),
            {"a": table(SYMBOLS, OTHERS), "b": table(*NUMBERS.T)},
            {"a": (SYMBOLS, OTHERS), "b": NUMBERS},
        ),
    ],
)
def test_pandas_objects_are_read_by_position(space, labelled, plain, chunk, monkeypatch):
    monkeypatch.setattr(observations, "_CHUNK", chunk)
    for codec in (ObservationCodec(space), ActionCodec(space)):
        assert_array_equal(codec.encode_many(labelled), codec.encode_many(plain))


def test_one_row_of_a_table_is_read_by_position():
    row = pd.Series([3, 4], index=[1, 0])
    for space, labelled, plain in ((PAIR, row, (3, 4)), (Dict(a=PAIR), {"a": row}, {"a": (3, 4)})):
        for codec in (ObservationCodec(space), ActionCodec(space), Inputs(space)):
            assert_array_equal(codec.encode(labelled), codec.encode(plain))


def test_a_gap_in_a_nullable_column_of_actions_is_refused():
    with pytest.raises(ValueError, match="action"):
        ActionCodec(Discrete(5)).encode_many(pd.Series([1, None], dtype="Int64"))


def masked_values(hide):
    symbol, point = np.ma.array(3, mask=hide), np.ma.array([0.5, 1], mask=[False, hide])
    pair = np.ma.array([3, 4], mask=[hide, False])
    return [
        (Discrete(5), symbol, 3),
        (POINT, point, [0.5, 1]),
        (POINT, list(point), [0.5, 1]),
        (MultiDiscrete([5, 5]), pair, [3, 4]),
        (MultiDiscrete([5, 5]), [symbol, 4], [3, 4]),
        (PAIR, pair, (3, 4)),
        (PAIR, (symbol, 4), (3, 4)),
        (Dict(a=Discrete(5), b=POINT), {"a": 3, "b": point}, {"a": 3, "b": [0.5, 1]}),
        (Box(0, 1, (20, 20)), np.ma.array(np.ones((20, 20)), mask=np.eye(20) * hide), np.ones((20, 20))),
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", range(len(masked_values(True))))
def test_a_mask_is_refused_only_if_it_hides_something(case):
    (space, hidden, plain), (_, shown, _) = masked_values(True)[case], masked_values(False)[case]
    assert ObservationCodec(space).encode_and_count(deque([shown, hidden]))[1].astype(bool).tolist() == [False, True]
    for codec in (ActionCodec(space), Inputs(space)):
        assert_array_equal(codec.encode(shown), codec.encode(plain))
        with pytest.raises(ValueError, match="masked"):
            codec.encode(hidden)
    for batch in (list, deque):
        assert_array_equal(ActionCodec(space).encode_many(batch([shown])), ActionCodec(space).encode_many([plain]))
        with pytest.raises(ValueError, match="masked"):
            ActionCodec(space).encode_many(batch([plain, hidden]))


@pytest.mark.parametrize("chunk", [16, 2**19])
def test_a_masked_batch_is_refused_unless_it_is_of_observations(chunk, monkeypatch):
    monkeypatch.setattr(observations, "_CHUNK", chunk)
    symbols, numbers = np.ma.array(SYMBOLS, mask=BACKWARDS == 0), np.ma.masked_equal(NUMBERS, NUMBERS[-1, 1])
    for space, batch in ((Discrete(5), symbols), (POINT, numbers), (PAIR, (OTHERS, symbols))):
        assert ObservationCodec(space).encode_and_count(batch)[1].tolist() == [0] * 39 + [1]
        for codec in (ActionCodec(space), Inputs(space)):
            with pytest.raises(ValueError, match="masked"):
                codec.encode_many(batch)


def test_the_wrappers_refuse_a_masked_action():
    env, envs = TNTObservationWrapper(gym.make("FrozenLake-v1")), gym.make_vec("FrozenLake-v1", 1)
    for wrapper, action in ((env, 1), (TNTVectorObservationWrapper(envs), [1])):
        with pytest.raises(ValueError, match="masked"):
            wrapper.step(np.ma.array(action, mask=True))
