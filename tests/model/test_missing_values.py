"""A missing value is summed out of a known model's likelihood, and is NaN in an encoded row."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from numpy.testing import assert_allclose, assert_array_equal
from reference import pomdp as reference
from test_pomdp_inference import SENSORS, play, random_pomdp

from tnt_gym import POMDP, Recording
from tnt_gym.encoding.observations import ObservationCodec
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical

NAN = np.nan


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize(("seed", "share"), [(0, 0.2), (1, 0.5), (2, 0.9)])
def test_inference_sums_out_what_is_missing(sensor, seed, share):
    pomdp, rng = random_pomdp(seed, sensor, 4, leap=0.05), np.random.default_rng(seed)
    whole = play(pomdp, 40, seed)
    parts = whole.observations if sensor == "both" else (whole.observations,)
    parts = tuple(np.where(rng.random(np.shape(part)) < share, NAN, part) for part in parts)
    recording = replace(whole, observations=parts if sensor == "both" else parts[0])
    score, forward, smoothed = reference.forward_backward(pomdp, recording)
    assert_allclose(pomdp.score(recording), score, atol=1e-4)
    assert_allclose(pomdp.beliefs(recording).toarray(), forward, atol=1e-4)
    assert_allclose(pomdp.beliefs(recording, hindsight=True).toarray(), smoothed, atol=1e-4)


def test_a_whole_symbol_is_summed_over_its_missing_factor():
    emissions = {"categorical": Categorical([[0.1, 0.2, 0.05, 0.3, 0.15, 0.2]])}
    loop = Outcomes(*map(np.array, ([0], [0], [0.0], [False], [1.0])))
    pomdp = POMDP(MultiDiscrete([2, 3]), None, outcomes=[loop], start=[1.0], emissions=emissions)
    scores = [pomdp.score(np.array([seen])) for seen in ([1, NAN], [NAN, 2], [NAN, NAN])]
    assert_allclose(np.exp(scores), [0.65, 0.25, 1.0])


@pytest.mark.parametrize(
    ("space", "value", "row", "count"),
    [
        (Box(0, 1, (2,)), np.array([0.5, NAN]), [0.5, NAN], 1),
        (Box(0, 9, (2,), np.int64), np.ma.array([3, 4], mask=[True, False]), [NAN, 4], 1),
        (Box(0, 1, (2,)), np.ma.array([np.inf, 1], mask=[True, False]), [NAN, 1], 1),
        (Discrete(3, start=5), NAN, [NAN], 1),
        (Discrete(3), np.ma.masked, [NAN], 1),
        (Discrete(10**6), NAN, [NAN, NAN], 1),
        (MultiDiscrete([2, 5], start=[1, 1]), [NAN, 3], [NAN, 2], 1),
        (MultiDiscrete([2] * 33), [NAN] + [1] * 32, [NAN, NAN] + [0, 1] * 32, 1),
        (Dict(a=Discrete(5), b=Box(0, 1, (2,))), {"a": NAN, "b": [NAN, 1]}, [NAN, 1, NAN], 2),
    ],
)
def test_a_missing_value_is_nan_in_its_row_and_is_counted(space, value, row, count):
    codec = ObservationCodec(space)
    written = np.zeros(codec.width)
    assert codec.write(value, written) == count
    assert_array_equal(written, row)
    rows, counts = codec.encode_and_count([space.sample(), value])
    assert_array_equal(rows[1], row)
    assert np.isfinite(rows[0]).all() and counts.tolist() == [0, count]


def test_empty_cells_and_masks_in_whole_columns():
    assert_array_equal(ObservationCodec(Discrete(5)).encode_many(pd.Series([1, None], dtype="Int64")), [[1], [NAN]])
    recording = Recording.from_episodes([np.ma.masked_equal([1.0, 2.0], 2)])
    assert_array_equal(np.ravel(recording.observations), [1, NAN])


@pytest.mark.parametrize("shape", [(20, 20), (20, 20, 3), (1000,)])
def test_a_few_missing_pixels_hardly_change_a_reduced_observation(shape):
    codec, ramp = ObservationCodec(Box(0, 1, shape)), np.linspace(0, 1, np.prod(shape)).reshape(shape)
    unseen, row = np.random.default_rng(0).random(shape) < 0.1, np.zeros(codec.width)
    assert codec.write(np.where(unseen, NAN, ramp), row) == unseen.sum()
    assert_allclose(row, codec.encode(ramp), atol=1e-3)
    assert np.isnan(codec.encode(np.full(shape, NAN))).all()
