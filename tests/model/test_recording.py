"""Every form of the same steps is read alike, and a form that could mean two things is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tnt_gym import TNT, GrowingTNT, Recording
from tnt_gym.envs import NoisyMazeEnv


def numbers(*shape):
    return Box(-np.inf, np.inf, shape, np.float64)


SPACES = [numbers(1), numbers(), numbers(2), numbers(2, 2), Discrete(3), MultiDiscrete([3, 3]), Dict(a=numbers(2))]
LENGTHS = st.lists(st.integers(1, 4), min_size=1, max_size=4)


def learned(space, *fields, actions=True, **outcomes):
    """The file holds every step as the model read it."""
    return GrowingTNT(space, Discrete(3) if actions else None).fit(*fields, **outcomes).to_bytes()


def episodes_of(space, lengths, seed):
    """Return lists by episode of observations, and of the actions, rewards and endings between them."""
    rng = np.random.default_rng(seed)
    space.seed(seed)
    seen = [[space.sample() for _ in range(n)] for n in lengths]
    ended = [(np.arange(1, n) == n - 1) & (rng.random() < 0.5) for n in lengths]
    return seen, [rng.integers(3, size=n - 1) for n in lengths], [rng.normal(size=n - 1) for n in lengths], ended


def starts_of(lengths):
    return np.concatenate([np.arange(n) == 0 for n in lengths])


def padded(columns):
    return [np.append(column, np.zeros(1, column.dtype)) for column in columns]


@pytest.mark.parametrize("space", SPACES, ids=str)
@settings(max_examples=12)
@given(LENGTHS, st.integers(0, 99))
def test_all_forms_of_the_same_steps_give_the_same_model(space, lengths, seed):
    seen, *between = episodes_of(space, lengths, seed)
    joined, starts, full = (
        [each for episode in seen for each in episode],
        starts_of(lengths),
        list(map(padded, between)),
    )
    flat = [np.concatenate(columns) for columns in full]
    forms = [(joined, starts, flat), (joined, starts, [column[:-1] for column in flat])]
    forms += [(joined, starts, list(map(np.concatenate, between))), (joined, list(1 * starts), list(map(list, flat)))]
    forms += [(joined, pd.Series(starts, -np.arange(len(starts))), [pd.Series(c, -np.arange(len(c))) for c in flat])]
    forms += [(seen, None, between), (seen, None, full)]
    recordings = [Recording(each, actions, flags, rewards, ended) for each, flags, (actions, rewards, ended) in forms]
    if not isinstance(space, Dict):
        arrays, names = list(map(np.array, seen)), ("observations", "actions", "rewards", "terminated")
        recordings += [
            replace(recordings[0], observations=np.array(joined)),
            replace(recordings[-1], observations=arrays),
        ]
        for episodes in (list(zip(arrays, *columns, strict=True)) for columns in (between, full)):
            named = [dict(zip(names, episode, strict=True)) for episode in episodes]
            recordings += map(Recording.from_episodes, (episodes, named, (Recording(**each) for each in named)))
    if space.shape == (1,):
        recordings += [
            replace(recordings[0], observations=form(np.ravel(joined))) for form in (np.array, list, pd.Series)
        ]
        recordings += [replace(recordings[-1], observations=pd.DataFrame(np.array(joined)))]
    expected = learned(space, joined, flat[0], starts, rewards=flat[1], terminated=flat[2])
    assert [n for n, recording in enumerate(recordings) if learned(space, recording) != expected] == []


@pytest.mark.parametrize("space", SPACES[:-1], ids=str)
@given(LENGTHS, st.booleans())
def test_episodes_with_no_actions_are_read_as_episodes_or_refused(space, lengths, flat):
    seen = list(map(np.array, episodes_of(space, lengths, 0)[0]))
    expected = learned(space, np.concatenate(seen), None, starts_of(lengths), actions=False)
    assert learned(space, Recording.from_episodes(seen), actions=False) == expected
    try:
        found = learned(space, [each.ravel() for each in seen] if flat and space.shape == (1,) else seen, actions=False)
    except ValueError:
        assert len(set(lengths)) == 1  # it could be a table of observations that have the wrong shape
    else:
        assert found == expected or (flat and space.shape == (1,) and set(lengths) == {1})  # or it is a valid table


@pytest.mark.parametrize("kind", [GrowingTNT, TNT])
def test_a_series_needs_no_actions_and_no_column(kind):
    rng = np.random.default_rng(0)
    runs = [rng.normal(size=n) + 9 * (np.arange(n) // 10 % 2) for n in (300, 170, 520)]
    model, series = kind(Box(-5, 15, (1,))).fit(runs), np.concatenate(runs)
    assert_array_equal(
        model.filter(runs), model.filter(series[:, None], np.zeros(990, int), starts_of((300, 170, 520)))
    )
    assert np.mean((model.prototypes[model.smooth(series), 0] > 4.5) == (series > 4.5)) > 0.97
    assert model.transitions().shape == (model.n_ids,) * 2


def test_from_episodes_infers_the_spaces_and_takes_walks():
    recording = Recording.from_episodes([([2, -1, 4], [0, 3]), ([0], [])])
    assert (recording.observation_space, recording.action_space) == (Discrete(6, start=-1), Discrete(4))
    recording = Recording.from_episodes([[0.5, 1], [2]])
    assert (recording.observation_space, recording.action_space) == (numbers(1), None)
    walks = [NoisyMazeEnv(size=3, max_steps=7).walk(30, seed) for seed in range(2)]
    recording = Recording.from_episodes(walks)
    assert (recording.observation_space, recording.action_space) == (numbers(2), Discrete(4))
    assert_array_equal(recording.episode_starts, np.concatenate([walk.episode_starts for walk in walks]))


def test_from_episodes_keeps_the_spaces_of_recordings():
    own = Recording([0, 1], [0], observation_space=Discrete(9), action_space=Discrete(7))
    recording = Recording.from_episodes(iter([own, ([2, 0], [1])]))
    assert (recording.observation_space, recording.action_space) == (Discrete(9), Discrete(7))
    with pytest.raises(ValueError, match="differ in their action_space"):
        Recording.from_episodes([own, replace(own, action_space=Discrete(2))])


@pytest.mark.parametrize(
    "values", [[0.0, 1.0, 2.0, 3.0], [[1], [2], [3], [4]], [10.5, 20.5, 30.5], [0.01, 0.02], [[2, 5], [3, 5], [3, 7]]]
)
def test_from_episodes_keeps_actions_apart_in_any_units(values):
    recording = Recording.from_episodes([(np.arange(len(values) + 1), values)])
    model = GrowingTNT(recording.observation_space, recording.action_space).fit(recording)
    assert len(set(model.experience().moves)) == len(values)


@pytest.mark.parametrize(
    "episodes",
    [
        [([0.5, 1.5, 2.5], [0.1, 0.9]), ([3.0], [])],
        [(np.zeros((3, 2)), np.eye(2)), (np.ones((1, 2)), np.zeros((0, 2)))],
        [([True, False], [True])],
        [(np.uint8([[1, 2], [3, 4]]), [1])],
    ],
)
def test_the_inferred_spaces_make_a_model_that_takes_the_recording(episodes):
    recording = Recording.from_episodes(episodes)
    model = GrowingTNT(recording.observation_space, recording.action_space).fit(recording)
    assert model.steps_learned == len(recording.observations)


@pytest.mark.parametrize(
    ("episodes", "cause"),
    [
        ([], "no episodes"),
        ([[1, 2], []], "episode 1 is empty"),
        ([([1, 2], [0]), ([1, 2],)], "episode 1 has"),
        ([([1, 2, 3], [0])], "3 observations, and 1 actions"),
        ([np.zeros((2, 2)), np.zeros((2, 3))], "differ in shape"),
        ([{"obs": [1]}], "must have observations"),
        ([["a", "b"]], "array of numbers"),
        ([[[1, 2], [3]]], "do not form an array"),
        ([1.0, 2.0], "array of numbers"),
        ([(1, 2, 3)], "array of numbers"),
        ([([1, 2], [0, 0], [True, False])], "must be its rewards"),
        ([{"observations": [1, 2], "actions": np.ma.masked_equal([1, 2], 2)}], "mask"),
    ],
)
def test_from_episodes_names_a_fault(episodes, cause):
    with pytest.raises(ValueError, match=cause):
        Recording.from_episodes(episodes)


SIX, STARTS = np.arange(6.0), [1, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (([], []), "empty"),
        ((SIX,), "actions is missing"),
        ((SIX, [0] * 4), "need 5 or 6 actions"),
        ((SIX, [0] * 3, STARTS), "or 4, with none after each episode"),
        ((SIX, [0] * 6, [0, 3]), "episode_starts"),  # indices
        ((SIX, [0] * 6, [3, 3]), "episode_starts"),  # lengths
        ((SIX, [0] * 6, [0, 0, 1, 1, 2, 2]), "episode_starts"),  # the episode of each step
        ((SIX, [0] * 6, None, [0.0] * 4), "rewards"),
        ((SIX, [0] * 6, None, [np.nan] * 6), "reward"),
        ((SIX, [0] * 6, None, np.zeros((6, 2))), "rewards"),
        ((SIX, [0] * 6, None, np.ma.masked_equal(SIX, 2)), "mask"),
        ((SIX, [0] * 6, None, None, [0, 1, 0, 0, 0, 0]), "the episode goes on"),
        ((SIX, [0] * 6, None, None, [0.5] * 6), "terminated"),
        ((SIX.reshape(3, 2), [0] * 3), "shape"),
        ((SIX.reshape(3, 2).tolist(), [0] * 3), "actions"),
        (([SIX, SIX[:2]], [0] * 8), "list of 2 episodes"),
        (([SIX, SIX[:2]], [0, 0]), "episode 0"),
        (([SIX, SIX[:2]], [[0] * 5, []]), "episode 1"),
        (([SIX, SIX[:0]], [[0] * 5, []]), "episode 1"),
        (([SIX, SIX[:2]], [0] * 8, [1] + [0] * 7), "observation"),
    ],
)
def test_a_wrong_recording_is_named_and_teaches_nothing(fields, cause):
    model = GrowingTNT(numbers(1), Discrete(3))
    with pytest.raises(ValueError, match=cause):
        model.fit(Recording(*fields))
    assert model.to_bytes() == GrowingTNT(numbers(1), Discrete(3)).to_bytes()


@pytest.mark.parametrize("space", [numbers(1), numbers(), Discrete(6)], ids=str)
@pytest.mark.parametrize("form", [np.array, list, lambda table: list(np.array(table))], ids=["array", "lists", "rows"])
def test_a_table_with_too_many_columns_is_not_taken_for_episodes(space, form):
    with pytest.raises(ValueError, match="shape"):
        GrowingTNT(space).fit(form([[0, 1], [2, 3], [4, 5]]))


def test_episodes_that_could_be_a_table_are_refused_with_the_call_to_use():
    runs = [[0, 1], [2, 3], [4, 5]]
    with pytest.raises(ValueError, match="from_episodes"):
        GrowingTNT(Discrete(6)).fit(runs)
    assert GrowingTNT(Discrete(6)).fit(Recording.from_episodes(runs)).experience().counts.sum() == 3


def test_a_recording_is_passed_alone():
    with pytest.raises(ValueError, match="pass it alone"):
        GrowingTNT(numbers(1)).fit(Recording(SIX), rewards=SIX)


@pytest.mark.parametrize("final_observation", [True, False])
def test_fit_learns_rewards_and_endings(final_observation):
    episode = ([0, 1, 2] if final_observation else [0, 1], [1, 0], [-1.0, 5.0], [False, True])
    recording = Recording.from_episodes([episode] * 300 + [([0, 1], [1], [-1.0], [False])] * 20)
    model = GrowingTNT(recording.observation_space, recording.action_space).fit(recording)
    seen, symbols = model.experience(), model.prototypes.argmax(axis=1)
    for symbol, action, totals in ((0, 1, [320, -320, 0]), (1, 0, [300, 1500, 300])):
        chosen = (symbols[seen.sources] == symbol) & (seen.moves == action)
        assert [column[chosen].sum() for column in seen[3:]] == totals
    assert seen.counts.sum() == 620
    pomdp = model.snapshot()
    second = np.searchsorted(pomdp.ids, model.filter([0, 1], [1])[1])
    assert (pomdp.rewards[0, second], pomdp.endings[0, second]) == pytest.approx((5, 1))
