"""The search by cloning, against a dense forward-backward and in a maze that shows only its x coordinate."""

import copy
import signal
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from teaching import encoded, teach

from tnt_gym import GrowingTNT, load
from tnt_gym._compiled.lanes import LANES
from tnt_gym.experiments.scoring import accuracy, exact_filter, name_nodes
from tnt_gym.learners.growing import schedule, training
from tnt_gym.learners.growing.moves import merge
from tnt_gym.learners.growing.moves.clones.copying import copy_network
from tnt_gym.learners.growing.moves.clones.passes import Minibatch, add_merge_losses, backwards, forwards
from tnt_gym.learners.growing.moves.clones.proposal import Proposal
from tnt_gym.learners.growing.moves.clones.rounds import new_round
from tnt_gym.learners.growing.moves.clones.search import CloneSearch
from tnt_gym.learners.growing.saving import to_arrays
from tnt_gym.learners.growing.settings import SETTINGS

MAZE = gym.make("NoisyMaze-v0", size=6, maze_seed=3, goal=None).unwrapped


def x_only(steps, seed):
    walk = MAZE.walk(steps, seed)
    return walk._replace(observations=walk.observations[:, :1])


def teach_part(model, walk, first, last):
    return teach(model, *encoded(model, walk.observations[first:last], walk.actions[first:last]))


@pytest.fixture(scope="module")
def in_mid_round():
    with pytest.MonkeyPatch.context() as patch:
        # Splits get nowhere in this maze, however long they try.
        patch.setattr(schedule, "SETTINGS", replace(SETTINGS, tangled_effort=100.0))
        model = teach_part(GrowingTNT(gym.spaces.Box(-99, 99, (1,)), MAZE.action_space), x_only(100_000, 0), 0, 48_000)
    search = model.trainer.clones
    search.round, search.next_round = new_round(model.trainer.sampler), 96_000
    return teach_part(model, x_only(100_000, 0), 48_000, 49_000)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), n_streams=st.integers(1, 3), n_counted=st.integers(6, 12))
def test_the_passes_agree_with_a_dense_forward_backward(seed, n_streams, n_counted):
    rng, n_steps, n_clones = np.random.default_rng(seed), 12, 3 * LANES
    dense = rng.dirichlet(np.full(n_clones, 0.3), (2, n_clones))
    chances = dense.reshape(2, 3, LANES, 3, LANES).transpose(1, 3, 0, 2, 4).reshape(9, 2, LANES, LANES).astype("f4")
    groups = np.array([0, 0, 1])
    actions, fits = rng.integers(2, size=n_steps), rng.uniform(0.3, 1, (n_steps, 2)).astype("f4").take(groups, axis=1)
    earlier, blocks = np.maximum(np.arange(n_steps) - n_streams, -1), np.arange(9).reshape(3, 3)
    memory = np.full((2, n_steps, 3, LANES), np.nan, "f4")
    minibatch = Minibatch(actions, earlier, fits, *memory, np.empty(n_steps, "f4"), np.empty(n_steps, np.int16))
    flows, losses = np.zeros(chances.shape, "f4"), np.zeros((n_clones, n_clones), "f4")
    visits = rng.uniform(1, 2, n_clones).astype("f4")
    forwards(minibatch, blocks, np.ascontiguousarray(chances))
    backwards(minibatch, blocks, np.ascontiguousarray(chances.swapaxes(2, 3)), flows, n_counted)
    add_merge_losses(minibatch, groups, visits, losses)

    seen, beliefs, futures = fits.repeat(LANES, axis=1), np.empty((n_steps, n_clones)), np.ones((n_steps, n_clones))
    evidence, counts, lost = np.empty(n_steps), np.zeros_like(dense), np.zeros((n_clones, n_clones))
    for n in range(n_steps):
        joint = seen[n] * (beliefs[earlier[n]] @ dense[actions[n]] if earlier[n] >= 0 else 1 / n_clones)
        evidence[n], beliefs[n] = joint.sum(), joint / joint.sum()
    for n in reversed(range(n_streams, n_steps)):
        onward = dense[actions[n]] * seen[n] * futures[n] / evidence[n]
        futures[earlier[n]] = onward.sum(axis=1)
        counts[actions[n]] += (n < n_counted) * beliefs[earlier[n], :, None] * onward
    for belief, future in zip(beliefs, futures, strict=True):
        both, stakes = belief * future, belief * (1 + future)
        one_future = np.add.outer(visits * future, visits * future) / np.add.outer(visits, visits)
        merged = 1 - np.add.outer(both, both) + np.add.outer(belief, belief) * one_future
        lost -= np.log(merged) * (np.maximum.outer(stakes, stakes) > 0.02)

    assert minibatch.evidence == pytest.approx(evidence, rel=1e-4)
    assert (beliefs * futures)[np.arange(n_steps), minibatch.labels] == pytest.approx((beliefs * futures).max(axis=1))
    found = (flows * chances).reshape(3, 3, 2, LANES, LANES).transpose(2, 0, 3, 1, 4).reshape(dense.shape)
    np.testing.assert_allclose(found, counts, atol=1e-6)
    np.testing.assert_allclose(losses + losses.T, lost * np.equal.outer(*[groups.repeat(LANES)] * 2), atol=1e-4)


def test_a_maze_that_shows_only_x_is_learned_and_common_ids_keep_their_column(in_mid_round):
    model, naming, test = copy.deepcopy(in_mid_round), x_only(30_000, 1), x_only(10_000, 2)
    truth = replace(MAZE.true_model(), centres=MAZE.true_model().centres[:, :1])
    ceiling = np.mean(exact_filter(truth, test) == test.states)

    def gap():
        return ceiling - accuracy(
            name_nodes(model.filter(*naming[:3]), naming.states), model.filter(*test[:3]), test.states
        )

    assert gap() > 0.3
    common = np.flatnonzero(np.bincount(model.filter(*naming[:3])) > 2000)
    places = model.prototypes[common]
    teach_part(model, x_only(100_000, 0), 49_000, 100_000)
    assert gap() < 0.08
    assert model.n_nodes < 60  # for 36 cells: spare clones take longer to go
    assert np.mean(np.abs(model.prototypes[common] - places) < 0.3) > 0.7
    assert copy.deepcopy(model).n_nodes == model.n_nodes  # loading checks every count against the buffer


def test_a_round_goes_on_from_a_file_as_if_it_had_not_stopped(in_mid_round, tmp_path):
    walk, unsaved = x_only(100_000, 0), copy.copy(in_mid_round)
    unsaved.trainer.clones.round = copy.deepcopy(in_mid_round.trainer.clones.round)
    in_mid_round.save(tmp_path / "map.npz")
    first, second = (
        to_arrays(teach_part(model, walk, 49_000, 51_000).trainer) for model in (unsaved, load(tmp_path / "map.npz"))
    )
    assert "search/proposal_counts" in first
    assert first.keys() == second.keys()
    assert all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("search/proposal_groups", lambda groups: groups + 1),
        ("search/proposal_groups", lambda groups: np.tile(groups, 2)),
        ("search/proposal_linked", np.logical_not),
        ("search/proposal_counts", lambda counts: counts[1:]),
        ("search/proposal_counts", np.negative),
        ("search/round_labels", lambda labels: np.zeros(4096 * 99, np.int16)),
        ("search/round_labels", lambda labels: np.full(4096, 30_000, np.int16)),
        ("search/round_losses", lambda losses: losses[1:]),
        ("replay/back", lambda back: np.where(np.arange(len(back)) == 5, 100_000, back).astype(back.dtype)),
        ("search/round_started", lambda started: started * 9),
        ("search/round_credit", lambda credit: np.array(1e30)),
    ],
)
def test_a_damaged_round_is_refused(in_mid_round, name, damage):
    chosen, arrays = in_mid_round._state()
    spaces = in_mid_round.observation_space, in_mid_round.action_space
    with pytest.raises(ValueError, match="saved"):
        GrowingTNT._restore(*spaces, chosen, {**arrays, name: damage(arrays[name])})


@pytest.mark.parametrize(("n_streams", "episode", "cloned"), [(16, 999, True), (512, 999, False), (1, 3, False)])
def test_no_proposal_is_made_where_held_out_steps_would_have_no_past(in_mid_round, n_streams, episode, cloned):
    sampler = copy.deepcopy(in_mid_round).trainer.sampler
    times = np.arange(sampler.replay.now)
    sampler.replay.steps["back"][times] = np.where(times // n_streams % episode, n_streams, 0)
    sampler.replay.steps["action"][times] = 0
    assert (copy_network(sampler) is not None) == cloned


def test_vouching_ends_for_freed_ids_and_when_the_world_changes(in_mid_round):
    sampler, nodes = in_mid_round.trainer.sampler, in_mid_round.nodes
    search = CloneSearch(vouched=np.append(nodes, 60_000))
    search.withdraw(sampler, 0)
    assert np.array_equal(search.vouched, nodes)
    search.withdraw(sampler, len(nodes))
    assert len(search.vouched) == 0


@pytest.mark.parametrize(
    ("owner", "name"), [(Proposal, "learn"), (merge, "absorb"), (training, "follow_merges"), (training, "label")]
)
def test_ctrl_c_waits_until_the_model_is_whole(in_mid_round, monkeypatch, tmp_path, owner, name):
    model, work = copy.deepcopy(in_mid_round), getattr(owner, name)
    done = []

    def interrupted(*arguments):
        if not done:
            signal.raise_signal(signal.SIGINT)
        done.append(work(*arguments))
        return done[-1]

    monkeypatch.setattr(owner, name, interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*x_only(20_000, 3)[:2])
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    model.save(tmp_path / "map.npz")
    assert done and load(tmp_path / "map.npz").steps_learned == model.steps_learned


def test_nodes_that_merely_overlap_are_not_cloned():
    maze = gym.make("NoisyMaze-v0", size=4, noise=0.75, goal=None).unwrapped
    trainer = GrowingTNT(maze.observation_space, maze.action_space).fit(*maze.walk(3000, 0)[:3]).trainer
    assert copy_network(trainer.sampler) is None
