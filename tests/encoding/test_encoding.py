import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import dctn
from space_strategies import nested_spaces, samples

from tnt_gym.encoding.actions import ActionCodec
from tnt_gym.encoding.observations import ObservationCodec

LARGE = [
    Box(0, 255, (84, 84, 3), np.uint8),
    Box(0, 255, (3, 84, 84), np.uint8),
    Box(0, 255, (4, 30, 40, 3), np.uint8),
    Box(0, 255, (7, 7, 3), np.uint8),
    Box(0, 1, (20, 20)),
    Box(-1, 1, (129,)),
    Box(-1, 1, (1000,)),
    Box(-1, 1, (500, 2)),
    MultiBinary(300),
    MultiBinary((20, 20)),
    MultiDiscrete([10] * 40),
    Dict(left=Box(0, 1, (32, 32)), right=Box(0, 1, (32, 32)), joints=Box(-1, 1, (7,)), mode=Discrete(3)),
    Tuple([Box(0, 1, (50,))] * 9),
    Tuple([Box(0, 1, ())] * 200),
    Tuple([Discrete(5)] * 70),
]


@given(nested_spaces())
def test_small_observations_decode_to_what_gymnasium_flattens(space):
    codec, observations = ObservationCodec(space), samples(space, 5)
    rows = codec.encode_many(observations)
    flat = [spaces.flatten(space, observation) for observation in observations]
    assert_allclose(codec.decode(codec.spread(rows)), flat, rtol=1e-6)
    ours, theirs = codec.flat_space(), spaces.flatten_space(space)
    assert_allclose([ours.low, ours.high], [theirs.low, theirs.high])


@given(nested_spaces() | st.sampled_from(LARGE), st.integers(1, 4))
def test_every_form_of_batch_gives_the_rows_of_single_observations(space, count):
    codec, observations = pickle.loads(pickle.dumps(ObservationCodec(space))), samples(space, count)
    singles = np.array([codec.encode(observation) for observation in observations])
    batch = concatenate(space, observations, create_empty_array(space, count))
    for form in (observations, tuple(observations), batch):
        rows = codec.encode_many(form)
        assert rows.flags.c_contiguous and rows.dtype == np.float64
        assert_allclose(rows, singles, atol=1e-9)
    symbols = singles[:, codec.n_numbers :]
    assert ((symbols >= 0) & (symbols < codec.symbol_sizes)).all()


@pytest.mark.parametrize("space", LARGE, ids=range(len(LARGE)))
def test_large_observations_become_short_distinct_rows(space):
    codec = ObservationCodec(space)
    assert 32 <= codec.n_numbers <= 128 and len(codec.symbol_sizes) <= 32
    rows = codec.encode_many(samples(space, 20))
    assert len(np.unique(rows, axis=0)) == 20
    assert codec.decode(codec.spread(rows)).shape == (20, spaces.flatdim(space))


@pytest.mark.parametrize("shape", [(7, 7, 3), (3, 9, 11), (12, 13), (301,)])
def test_decoding_is_the_pseudo_inverse_and_a_lone_feature_keeps_its_place(shape):
    codec = ObservationCodec(Box(0, 1, shape))
    matrix = codec.encode_many(np.eye(np.prod(shape)).reshape(-1, *shape))
    assert_allclose(codec.decode(np.eye(codec.width)), np.linalg.pinv(matrix), atol=1e-9)
    assert len(np.unique(matrix.round(9), axis=0)) == len(matrix)


def test_images_give_the_same_numbers_with_channels_first_or_last():
    (image,) = samples(LARGE[0], 1)
    last = ObservationCodec(LARGE[0]).encode(image).reshape(4, 5, 3)
    first = ObservationCodec(LARGE[1]).encode(image.transpose(2, 0, 1)).reshape(3, 4, 5)
    assert_allclose(first.transpose(1, 2, 0), last, atol=1e-9)
    assert_allclose(last[0, 0], image.mean(axis=(0, 1)))


def test_small_parts_pass_unchanged_beside_an_image_and_text_is_left_out():
    space = Dict(image=Box(0, 1, (32, 32)), mission=Text(5), speed=Box(-9, 9, (2,)), turn=Discrete(4, start=-1))
    codec = ObservationCodec(space)
    row = codec.encode({"image": np.ones((32, 32)), "mission": "go", "speed": [3.0, -4.0], "turn": 1})
    assert_array_equal(row[[0, 1, -1]], [3, -4, 2])
    assert_allclose(codec.decode(codec.spread(row[None]))[0], [*[1] * 1024, 3, -4, 0, 0, 1, 0], atol=1e-9)


def test_a_huge_alphabet_is_split_into_digits_without_loss():
    codec = ObservationCodec(Discrete(5003, start=7))
    rows = codec.encode_many(np.arange(7, 5010))
    assert len(np.unique(rows, axis=0)) == 5003 and (rows < codec.symbol_sizes).all()
    assert_array_equal(codec.decode(codec.spread(rows[::500])).argmax(axis=1), np.arange(0, 5003, 500))
    vast = ObservationCodec(Discrete(2**62))
    assert vast.symbol_sizes.max() <= 1024 and (vast.encode(2**62 - 1) != vast.encode(2**62 - 2)).any()
    with pytest.raises(ValueError, match="limit"):
        vast.flat_space()


@pytest.mark.parametrize("dtype", ["u1", "i8", "?", "f2", "f4", "f8", ">f4", ">f8"])
def test_values_of_any_type_and_layout_in_memory_give_the_same(dtype):
    values = np.random.default_rng(0).integers(2, size=(3, 2 * 147)).astype(dtype)[:, ::-2]
    values.flags.writeable = False
    for codec, batch in (
        (ObservationCodec(Box(0, 1, (5,))), values[:, :5]),
        (ObservationCodec(Box(0, 1, (7, 7, 3))), values.reshape(3, 7, 7, 3)),
        (ActionCodec(Box(0, 1, (3,))), values[:, :3]),
    ):
        expected = codec.encode_many(batch.astype(float).tolist())
        assert_array_equal([codec.encode(value) for value in batch], expected)
        assert_array_equal(codec.encode_many(batch), expected)


def test_an_image_becomes_its_cosine_transform():
    frames = np.random.default_rng(0).integers(256, size=(2, 20, 31, 3), dtype=np.uint8)
    expected = dctn(frames.astype(float), axes=(1, 2))[:, :3, :3] / (4 * 20 * 31)
    assert_allclose(ObservationCodec(Box(0, 255, frames.shape, np.uint8)).encode(frames), expected.ravel(), atol=1e-10)


def test_a_row_is_never_the_callers_array():
    observation = np.array([1.0, 2.0])
    assert not np.shares_memory(ObservationCodec(Box(0, 9, (2,), np.float64)).encode(observation), observation)


@pytest.mark.parametrize(
    ("space", "value", "cause"),
    [
        (Box(0, 1, (2,)), np.array([np.inf, np.nan]), "infinite"),
        (Box(0, 1, (2,)), np.array([0, -np.inf], np.float32), "infinite"),
        (Box(0, 1, (2,)), np.array([0, 1e101]), "beyond"),
        (Box(0, 1, (2,)), np.zeros(3), "shape"),
        (Box(0, 1, (2,)), np.zeros((1, 2)), "shape"),
        (Box(0, 1, (2,)), [0, [1, 2]], "shape"),
        (Box(0, 1, (2,)), np.array(["0", "1"]), "real numbers"),
        (Box(0, 1, (2,)), np.array([0, 1j]), "real numbers"),
        (Box(0, 1, (20, 20)), np.full((20, 20), np.inf), "infinite"),
        (Discrete(3), 3, "out of range"),
        (Discrete(3, start=1), 0, "out of range"),
        (Discrete(3), 10**400, "real numbers"),
        (Discrete(3, start=2**60 - 3), 2.0**60, "out of range"),
        (Discrete(3), 1.5, "out of range"),
        (Discrete(3), np.inf, "out of range"),
        (Discrete(3), None, "real numbers"),
        (Discrete(3), np.array([1]), "shape"),
        (MultiBinary(2), [0, 2], "out of range"),
        (MultiDiscrete([2, 5]), [2, 0], "out of range"),
        (Dict(a=Discrete(2)), {"b": 0}, "structure"),
        (Dict(a=Discrete(2)), {"a": 5}, r"\['a'\] holds 5"),
        (Tuple([Discrete(2)] * 2), (0, 0, 0), "structure"),
    ],
)
@pytest.mark.parametrize("kind", [ObservationCodec, ActionCodec])
def test_bad_values_are_refused_with_their_cause(kind, space, value, cause):
    with pytest.raises(ValueError, match=cause):
        kind(space).encode(value)
    with pytest.raises(ValueError, match=cause):
        kind(space).encode_many([value])
    if isinstance(value, np.ndarray | int):
        for count in (2, 200):  # short and long batches are checked in different ways
            with pytest.raises(ValueError, match=cause):
                kind(space).encode_many(np.array([value] * count))


def test_bad_batches_are_refused():
    with pytest.raises(ValueError, match="differ in length"):
        ObservationCodec(Dict(a=Discrete(2), b=Discrete(2))).encode_many({"a": [0, 1], "b": [0]})
    for value in (3, None, np.array(1), {"a": 1}):
        with pytest.raises(ValueError, match="sequence"):
            ObservationCodec(Discrete(4)).encode_many(value)


@pytest.mark.parametrize(
    ("kind", "space", "cause"),
    [
        (ObservationCodec, Text(5), "no numbers"),
        (ObservationCodec, Box(0, 1, (0,)), "no numbers"),
        (ObservationCodec, Dict(a=spaces.Sequence(Discrete(2)), b=Discrete(2)), "no fixed shape"),
        (ObservationCodec, MultiBinary(10**11), "limit"),
        (ObservationCodec, MultiDiscrete([10**6] * 40), "limit"),
        (ActionCodec, Discrete(1025), "limit"),
        (ActionCodec, MultiBinary(100), "limit"),
        (ActionCodec, MultiBinary(10**11), "limit"),
        (ActionCodec, Tuple([Discrete(2), Text(3)]), "no numbers"),
    ],
)
def test_spaces_past_the_limits_are_refused(kind, space, cause):
    with pytest.raises(ValueError, match=cause):
        kind(space)


ACTION_SPACES = [
    (Discrete(5, start=-2), 5),
    (MultiDiscrete([[2, 3], [1, 4]], start=[[1, 0], [5, -1]]), 24),
    (MultiBinary(3), 8),
    (Box(-2, 2, (2,), np.int32), 25),
    (Box(0, 1, (2,), bool), 4),
    (Box(0, 255, (3,), np.uint8), 27),
    (Box(-np.inf, np.inf, (1,), np.int64), 3),
    (Box(-2, 2, ()), 3),
    (Box(-1, 1, (4,)), 25),
    (Box(-1, 1, (6,)), 13),
    (Box(-1, 1, (40,)), 31),
    (Box(np.float32([-np.inf, 5, -np.inf]), np.float32([np.inf, np.inf, -3])), 27),
    (Box(np.float32([0, 1]), np.float32([0, 3])), 3),
    (Dict(arm=Box(0, 1, (1,)), grip=Discrete(2), legs=Tuple([MultiBinary(1), Box(0, 1, (1,))])), 36),
]


@pytest.mark.parametrize(("space", "count"), ACTION_SPACES, ids=range(len(ACTION_SPACES)))
def test_each_code_stands_for_an_action_of_the_space(space, count):
    codec = ActionCodec(space)
    actions = [codec.decode(code) for code in range(codec.n)]
    assert codec.n == count and all(action in space for action in actions)
    assert [codec.encode(action) for action in actions] == list(range(count))
    batch = concatenate(space, actions, create_empty_array(space, count))
    for form in (actions, batch):
        assert_array_equal(codec.encode_many(form), np.arange(count), strict=True)
    assert_array_equal(codec.encode_many([]), np.arange(0), strict=True)
    with pytest.raises(ValueError, match="out of range"):
        codec.decode(count)


@given(st.integers(1, 20))
def test_a_continuous_action_gets_the_nearest_code(dimensions):
    space = Box(2, 6, (dimensions,))
    codec, actions = ActionCodec(space), np.array(samples(space, 30))
    points = np.array([codec.decode(code) for code in range(codec.n)])
    assert_array_equal(codec.encode_many(actions), ((actions[:, None] - points) ** 2).sum(axis=2).argmin(axis=1))
    assert codec.encode(np.full(dimensions, 1e9)) == codec.encode(space.high)


@pytest.mark.parametrize(("space", "action"), [(Box(0, 1, (2,)), np.array([0, np.nan])), (Discrete(3), np.nan)])
def test_an_action_cannot_be_missing(space, action):
    with pytest.raises(ValueError, match=r"(?i)holds nan"):
        ActionCodec(space).encode(action)
