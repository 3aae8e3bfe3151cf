"""Worlds whose states no single observation, and no single split, reveals."""

import copy
import signal
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from numpy.testing import assert_allclose, assert_array_equal
from teaching import encoded, teach

import tnt_gym
from tnt_gym import POMDP, GrowingTNT, Recording, TNTObservationWrapper, TNTVectorObservationWrapper, from_bytes
from tnt_gym.experiments.scoring import accuracy, exact_filter, name_nodes
from tnt_gym.learners.growing import training
from tnt_gym.learners.growing.moves import merge
from tnt_gym.learners.growing.proposals.reading import read_buffer
from tnt_gym.learners.growing.proposals.rounds import Round
from tnt_gym.learners.growing.proposals.search import Proposals
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical

MAZE = gym.make("NoisyMaze-v0", size=6, maze_seed=3, goal=None).unwrapped


def played(env, steps, seed, chances=None):
    """Return a recording of random actions, and the true states."""
    rng, rows, over = np.random.default_rng(seed), [], True
    env.reset(seed=seed)
    while len(rows) < steps:
        if over:
            (seen, info), over = env.reset(), False
            rows.append([seen, 0, True, 0.0, False, info["state"]])
        action = rng.choice(env.action_space.n, p=chances)
        seen, reward, ended, cut, info = env.step(action)
        rows[-1][1], rows[-1][3:5], over = action, (reward, ended), ended or cut
        rows.append([seen, 0, False, 0.0, False, info["state"]])
    *fields, states = map(np.array, zip(*rows, strict=True))
    return Recording(*fields), states


def without_rewards(recording):
    return recording.observations, recording.actions, recording.episode_starts


def cues(n_blanks, n_episodes, seed):
    """A cue, some blanks, and a symbol that depends on the cue. Return the symbols, actions and episode starts."""
    cue = np.random.default_rng(seed).integers(2, size=(n_episodes, 1))
    symbols = np.hstack((cue, np.full((n_episodes, n_blanks), 2), cue + 3)).ravel()
    return symbols, 0 * symbols, symbols < 2


def x_only(steps, seed):
    walk = MAZE.walk(steps, seed)
    return walk._replace(observations=walk.observations[:, :1])


@pytest.fixture(scope="module")
def t_maze():
    env = gym.make("TMaze-v0", length=6)
    return GrowingTNT(env.observation_space, env.action_space).fit(played(env, 12_000, 0)[0])


@pytest.fixture(scope="module")
def tiger():
    env = gym.make("Tiger-v0")
    return GrowingTNT(env.observation_space, env.action_space).fit(played(env, 20_000, 0, (0.8, 0.1, 0.1))[0])


@pytest.fixture(scope="module", params=["numbers", "symbols"])
def in_mid_round(request):
    """Return a model whose round has begun and will go on, and the steps that follow."""
    room = gym.make("AliasedRoom-v0", goal=None, reliability=0.9, noise=0.1).unwrapped
    space, walk = (Box(-99, 99, (1,)), x_only(30_000, 0))
    if request.param == "symbols":
        space, walk = room.observation_space, room.walk(30_000, 0)
    model = GrowingTNT(space, Discrete(4))
    rows, actions = encoded(model, *walk[:2])
    tracker, proposals, done = model.tracker(), model.trainer.proposals, 0
    while not (proposals.round and proposals.round.spent):
        tracker.step(rows[done], int(actions[done]), True)
        done += 1
    return model, rows[done : done + 8000], actions[done : done + 8000]


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize("n_blanks", [2, 8])
def test_a_cue_is_kept_over_blank_steps(n_blanks, online):
    model, recording, test = GrowingTNT(Discrete(5), Discrete(1)), cues(n_blanks, 1200, 0), cues(n_blanks, 50, 1)
    assert not model.hides_states
    teach(model, *encoded(model, *recording)) if online else model.fit(*recording)
    last_blanks = model.filter(*test)[n_blanks :: n_blanks + 2]
    assert len(set(zip(last_blanks, test[0][test[2]], strict=True))) == len(set(last_blanks)) == 2
    assert model.n_nodes == 2 * n_blanks + 4 and model.hides_states


def test_a_cue_is_kept_where_the_observations_are_noisy_numbers():
    def seen(n_episodes, seed):
        symbols, actions, starts = cues(6, n_episodes, seed)
        return (symbols + np.random.default_rng(seed).normal(0, 0.1, len(symbols)))[:, None], actions, starts

    model, test = GrowingTNT(Box(-9, 9, (1,), np.float64), Discrete(1)).fit(*seen(1500, 0)), seen(100, 1)
    last_blanks, cue = model.filter(*test)[6::8], test[0][::8, 0].round().astype(int)
    assert accuracy(name_nodes(last_blanks, cue), last_blanks, cue) == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rows", [["abcbd", "e#e#e", "f#g#f"], ["ab#ab", "cd#cd", "efxef"]])
def test_look_alike_cells_and_twin_rooms_get_a_node_each(rows, seed):
    cells = [(x, y) for y, row in enumerate(rows) for x, letter in enumerate(row) if letter != "#"]
    symbols = np.unique([rows[y][x] for x, y in cells], return_inverse=True)[1]
    actions, path = np.random.default_rng(seed).integers(4, size=15_000), [cells[0]]
    for dx, dy in np.array([(0, -1), (0, 1), (-1, 0), (1, 0)])[actions[:-1]].tolist():
        path.append(cell if (cell := (path[-1][0] + dx, path[-1][1] + dy)) in cells else path[-1])
    states = np.array([cells.index(cell) for cell in path])
    model = GrowingTNT(Discrete(symbols.max() + 1), Discrete(4), seed=seed).fit(symbols[states], actions)
    nodes = model.filter(symbols[states], actions)
    assert model.n_nodes == len(cells) and accuracy(name_nodes(nodes, states), nodes, states) > 0.99
    assert "symbols" in model.snapshot().emissions


def test_a_t_maze_is_tracked_with_its_rewards_with_none_and_with_others(t_maze):
    recording, states = played(gym.make("TMaze-v0", length=6), 3000, 1)
    inside = recording.observations < 4
    flipped = Recording(*without_rewards(recording), -recording.rewards, recording.terminated)
    for steps in (without_rewards(recording), [recording], [flipped]):
        nodes = t_maze.filter(*steps)[inside]
        assert accuracy(name_nodes(nodes, states[inside]), nodes, states[inside]) > 0.99
    junctions = np.unique(t_maze.filter(recording)[recording.observations == 3])
    world = t_maze.snapshot()
    turns = world.rewards[:2, np.searchsorted(world.ids, junctions)]
    assert_allclose(np.sort(turns, axis=0), [[-0.1, -0.1], [4, 4]], atol=0.3)


def test_a_map_follows_a_goal_that_moves(t_maze):
    model, (recording, _) = copy.deepcopy(t_maze), played(gym.make("TMaze-v0", length=6), 30_000, 2)
    swapped = np.where(recording.terminated, 3.9 - recording.rewards, recording.rewards)
    model.fit(*without_rewards(recording), rewards=swapped, terminated=recording.terminated)
    for each, good_turn in ((t_maze, 0), (model, 1)):
        junction = each.filter([0, 2, 2, 2, 2, 2, 3], [3] * 6)[-1]
        rewards = each.snapshot().rewards[:2, np.searchsorted(each.nodes, junction)]
        assert rewards[good_turn] > 3 and rewards[1 - good_turn] < 1


def test_the_tiger_is_heard_wrongly_as_often_as_it_really_is(tiger):
    env = gym.make("Tiger-v0")
    unrewarded = GrowingTNT(env.observation_space, env.action_space)
    unrewarded.fit(*without_rewards(played(env, 60_000, 1, (0.8, 0.1, 0.1))[0]))
    for model, error in ((tiger, 0.015), (unrewarded, 0.005)):
        roars = model.snapshot().emissions["categorical"].after(0).toarray()[:, :2]
        assert model.n_nodes == 3
        assert_allclose(np.sort(roars[roars.sum(axis=1) > 0.9], axis=1), [[0.15, 0.85]] * 2, atol=error)


def test_recorded_rewards_sharpen_the_past_and_the_snapshot_says_the_same(tiger, tmp_path):
    recording, states = played(gym.make("Tiger-v0"), 3000, 2, (0.6, 0.2, 0.2))
    heard = recording.observations < 2
    blind, informed = (tiger.smooth(*steps)[heard] for steps in (without_rewards(recording), [recording]))
    names = name_nodes(informed, states[heard])
    assert accuracy(names, blind, states[heard]) < 0.95 and accuracy(names, informed, states[heard]) > 0.995
    tiger.snapshot().save(tmp_path / "tiger.npz")
    for world in (tiger.snapshot(), tnt_gym.load(tmp_path / "tiger.npz")):
        assert_array_equal(world.smooth(recording)[heard], informed)
    assert tiger.beliefs(recording).shape == (len(states), tiger.n_ids)
    swapped = np.where(recording.terminated, -90 - recording.rewards, recording.rewards)
    assert np.mean(tiger.smooth(*without_rewards(recording), rewards=swapped)[heard] == blind) > 0.99
    truth = gym.make("Tiger-v0").unwrapped.true_model()
    assert tiger.score(*without_rewards(recording)) == pytest.approx(truth.score(*without_rewards(recording)), abs=0.01)


def test_the_live_filter_weighs_frequencies_as_the_snapshot_does(tiger):
    steps = without_rewards(played(gym.make("Tiger-v0"), 2000, 3, (0.8, 0.1, 0.1))[0])
    live, frozen = tiger.beliefs(*steps), tiger.snapshot().beliefs(*steps)
    assert abs(live[:, : frozen.shape[1]] - frozen).sum() < 0.002 * 2000  # the live filter drops faint states


def test_emissions_depend_on_the_action_where_it_picks_the_sensor():
    space, stay = MultiDiscrete([2, 2]), np.arange(2)
    drift = Outcomes(stay.repeat(2), np.tile(stay, 2), np.zeros(4), np.zeros(4, bool), np.array([49, 1, 1, 49]) / 50)
    sensors = np.array([[[0.8, 0.2, 0, 0], [0.2, 0.8, 0, 0]], [[0, 0, 0.4, 0.6], [0, 0, 0.9, 0.1]]])
    emissions = {"categorical": Categorical([*sensors, sensors.mean(axis=0)])}
    truth = POMDP(space, Discrete(2), outcomes=[drift] * 2, start=(0.5, 0.5), emissions=emissions)
    world = GrowingTNT(space, Discrete(2)).fit(*truth.walk(20_000, 0)[:3]).snapshot()
    learned = np.array([world.emissions["categorical"].after(action).toarray() for action in range(2)])
    assert_allclose(learned[:, np.argsort(learned[0, :, 1])], sensors, atol=0.04)
    env = gym.make("POMDP-v0", model=world)
    env.reset(seed=0)
    seen = np.array([env.step(1)[0] for _ in range(50)])
    assert space.contains(seen[0]) and seen[:, 0].all() and 0 < seen[:, 1].mean() < 1


def test_streams_that_share_a_map_teach_it_memory_too():
    envs = TNTVectorObservationWrapper(gym.make_vec("TMaze-v0", 64, length=3))
    envs.reset(seed=0)
    for actions in np.random.default_rng(0).integers(4, size=(400, 64)):
        envs.step(actions)
    assert len({envs.model.filter([cue, 2, 2, 3], [3] * 3)[-1] for cue in (0, 1)}) == 2


def test_a_map_never_passes_its_capacity_for_a_proposal():
    with pytest.warns(UserWarning, match="full"):
        model = GrowingTNT(Discrete(5), Discrete(1), max_nodes=6).fit(*cues(8, 1000, 0))
    assert from_bytes(model.to_bytes()).n_nodes <= 6


def test_a_maze_that_shows_only_x_is_learned_and_common_ids_keep_their_column():
    walk, naming, test = x_only(70_000, 0), x_only(30_000, 1), x_only(10_000, 2)
    model = GrowingTNT(Box(-99, 99, (1,)), Discrete(4)).fit(walk.observations[:1500], walk.actions[:1500])
    common = np.flatnonzero(np.bincount(model.filter(*naming[:3])) > 2000)
    places = model.prototypes[common]
    model.fit(walk.observations[1500:], walk.actions[1500:])
    truth = replace(MAZE.true_model(), centres=MAZE.true_model().centres[:, :1])
    names = name_nodes(model.filter(*naming[:3]), naming.states)
    assert (
        accuracy(names, model.filter(*test[:3]), test.states) > np.mean(exact_filter(truth, test) == test.states) - 0.08
    )
    assert model.n_nodes < 45  # for 36 cells
    assert np.mean(np.abs(model.prototypes[common] - places) < 0.3) > 0.7


@pytest.mark.parametrize("env_id", ["NoisyMaze-10x10-v0", "FrozenLake-v1"])
def test_a_world_that_hides_nothing_gets_no_round(env_id):
    env = TNTObservationWrapper(gym.make(env_id))
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=20_000):
        if any(env.step(action)[2:4]):
            env.reset()
    assert env.model.trainer.proposals.last_round > 4000 and not env.model.hides_states


def test_nodes_that_merely_overlap_are_not_taken_for_look_alikes():
    maze = gym.make("NoisyMaze-v0", size=4, noise=0.75, goal=None).unwrapped
    model = GrowingTNT(maze.observation_space, maze.action_space).fit(*maze.walk(3000, 0)[:3])
    assert read_buffer(model.trainer.sampler) is None


@pytest.mark.parametrize("name", ["tiger", "t_maze"])
def test_frequencies_and_classes_of_rewards_are_saved(name, request):
    model = request.getfixturevalue(name)
    again = from_bytes(model.to_bytes())
    assert again.to_bytes() == model.to_bytes() and again.snapshot().to_bytes() == model.snapshot().to_bytes()
    assert again.hides_states and again.snapshot().reward_bounds is not None


def test_a_round_goes_on_from_a_file_as_if_it_had_not_stopped(in_mid_round):
    model, rows, actions = in_mid_round
    unsaved, loaded = copy.deepcopy(model), copy.deepcopy(model)
    assert unsaved.trainer.proposals.round.work(model.trainer.proposals.allowance) is None
    assert unsaved.trainer.proposals.round.spent == model.trainer.proposals.round.spent
    assert teach(unsaved, rows, actions).to_bytes() == teach(loaded, rows, actions).to_bytes()
    assert len(loaded.trainer.proposals.vouched)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("times", lambda times: times + 1),
        ("times", np.zeros_like),
        ("looks", lambda looks: looks + 99),
        ("n_looks", lambda count: count * 9999),
        ("actions", np.zeros_like),
        ("actions", lambda actions: actions + 4),
        ("outcomes", lambda outcomes: outcomes + 999),
        ("labels", lambda labels: np.arange(len(labels))),
        ("near", lambda near: np.full((len(near) + 1, 4), 999, np.int32)),
        ("fits", lambda fits: fits[:, 1:]),
        ("allowance", lambda allowance: allowance * 1e30),
    ],
)
def test_a_damaged_round_is_refused(in_mid_round, name, damage):
    model, name = in_mid_round[0], f"search/proposals/round/{name}"
    chosen, arrays = model._state()
    with pytest.raises(ValueError, match="saved"):
        GrowingTNT._restore(model.observation_space, Discrete(4), chosen, {**arrays, name: damage(arrays[name])})


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("frequencies/counts", lambda counts: counts + 1),
        ("frequencies/counts", lambda counts: counts[..., 1:]),
        ("frequencies/counts", lambda counts: counts[:, -1:].repeat(2, axis=1)),
        ("frequencies/floor", np.negative),
        ("transitions/reward_bounds", np.flip),
    ],
)
def test_damaged_frequencies_and_classes_are_refused(tiger, name, damage):
    (chosen, arrays), name = tiger._state(), f"model/{name}"
    with pytest.raises(ValueError, match="saved"):
        GrowingTNT._restore(Discrete(3), Discrete(3), chosen, {**arrays, name: damage(arrays[name])})


def test_vouching_ends_for_freed_ids_and_when_the_world_changes(t_maze):
    sampler, search = t_maze.trainer.sampler, Proposals(vouched=np.append(t_maze.nodes, 60_000))
    search.withdraw(sampler, 0)
    assert_array_equal(search.vouched, t_maze.nodes)
    search.withdraw(sampler, t_maze.n_nodes)
    assert len(search.vouched) == 0


@pytest.mark.parametrize(
    ("owner", "name"), [(Round, "work"), (training, "adopt"), (merge, "absorb"), (training, "label")]
)
def test_ctrl_c_waits_until_the_model_is_whole(monkeypatch, owner, name):
    model, work, done = GrowingTNT(Discrete(5), Discrete(1)), getattr(owner, name), []

    def interrupted(*arguments):
        if not done:
            signal.raise_signal(signal.SIGINT)
        done.append(work(*arguments))
        return done[-1]

    monkeypatch.setattr(owner, name, interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*cues(4, 1000, 0))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert done and from_bytes(model.to_bytes()).steps_learned == model.steps_learned


def test_a_cue_that_is_dealt_anew_after_each_reward_of_an_endless_task_is_kept():
    rng = np.random.default_rng(0)
    cue, shown = rng.integers(2, size=1500), rng.random(1500) < 0.2
    symbols = np.column_stack((np.full(1500, 2), np.where(shown, cue, 3), np.tile([4, 5, 6, 7, 8, 9, 10], (1500, 1))))
    rewards = np.pad(2.0 * cue[:, None] - 1, ((0, 0), (8, 0)))
    model = GrowingTNT(Discrete(11)).fit(symbols.ravel(), rewards=rewards.ravel())
    before_reward = np.searchsorted(model.nodes, model.filter(symbols.ravel())[8::9])
    assert_allclose(model.snapshot().rewards[0, before_reward][shown], 2 * cue[shown] - 1, atol=0.2)


def test_a_symbol_that_is_asked_for_later_gets_an_exact_window_from_few_steps():
    symbols, actions = np.random.default_rng(0).integers(4, size=(2, 6000))
    rewards = 1.0 * (actions == np.roll(symbols, 2))
    model = GrowingTNT(Discrete(4), Discrete(4)).fit(symbols, actions, rewards=rewards)
    states = np.searchsorted(model.nodes, model.filter(symbols, actions))
    assert np.mean(model.snapshot().rewards.argmax(axis=0)[states] == np.roll(symbols, 2)) > 0.99
    assert 64 <= model.n_nodes <= 68


def test_a_recording_is_filtered_by_the_map_as_it_is_now(t_maze):
    model, (recording, _) = copy.deepcopy(t_maze), played(gym.make("TMaze-v0", length=3), 1000, 3)
    before = model.score(recording)
    assert model.fit(recording).score(recording) == model.snapshot().score(recording) > before


@pytest.mark.parametrize("steps", [500, 1000])
def test_one_short_walk_is_cross_validated_on_all_folds_and_predicts_as_well_as_its_symbols(steps):
    room = gym.make("AliasedRoom-v0", goal=None).unwrapped
    walk, test, counts = room.walk(steps, 0), room.walk(5000, 1), np.full((4, 4, 4), 0.5)
    model = GrowingTNT(room.observation_space, room.action_space).fit(*walk[:3])
    assert all(map(len, read_buffer(model.trainer.sampler)[0].folds))
    seen, unseen = ((each.observations[:-1], each.actions[:-1], each.observations[1:]) for each in (walk, test))
    np.add.at(counts, seen, 1)
    by_symbol = np.log(counts / counts.sum(axis=2, keepdims=True))[unseen].mean()
    assert model.score(*test[:3]) > by_symbol - 0.03
