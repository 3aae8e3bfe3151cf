"""Large batches give the same on several threads as on one, in a forked child too."""

import copy
import multiprocessing
import os
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from tnt_gym import TNT, GrowingTNT, TNTVectorObservationWrapper
from tnt_gym._compiled import threads

MAZE = {"id": "NoisyMaze-5x5-v0", "max_steps": 3}


@pytest.fixture
def started(monkeypatch):
    """Pretend that there are three cores, and list the threads that are started."""
    calls, start = [], threads.start_new_thread
    monkeypatch.setattr(threads, "n_cores", lambda: 3)
    monkeypatch.setattr(threads, "start_new_thread", lambda *arguments: calls.append(start(*arguments)))
    return calls


def wrapped(kind, n_envs, learn):
    env = gym.make(**MAZE)
    settings = {"lattice": (20, 20)} if kind is TNT else {"max_nodes": 128}
    model = kind(env.observation_space, env.action_space, **settings).fit(*env.walk(3000, 0)[:3])
    return TNTVectorObservationWrapper(gym.make_vec(num_envs=n_envs, **MAZE), model, output="belief", learn=learn)


def play(envs):
    envs.action_space.seed(0)
    return [envs.reset(seed=0), *(envs.step(envs.action_space.sample()) for _ in range(5))]


@pytest.mark.parametrize("length", [0, 39, 40, 61, 1000])
def test_every_item_is_done_once(started, length):
    done = []
    threads.share_out(lambda some: done.extend(range(some.start, some.stop)), length, 10)
    assert sorted(done) == list(range(length))
    assert len(started) == (length >= 40) + (length >= 60)


def test_threads_work_at_once_and_an_error_in_one_reaches_the_caller(started):
    caller, meeting = threading.get_ident(), threading.Barrier(2, timeout=60)

    def work(some):
        if some.start < 2:
            meeting.wait()
        if threading.get_ident() != caller:
            raise KeyError("from the other thread")

    with pytest.raises(KeyError, match="other thread"):
        threads.share_out(work, 4, 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrapped(GrowingTNT, 6500, learn=False),
        lambda: wrapped(GrowingTNT, 4100, learn=True),
        lambda: wrapped(TNT, 250, learn=False),
        lambda: gym.make_vec("DualSensorMotor-v0", 33_000),
    ],
)
def test_results_do_not_depend_on_the_number_of_threads(make, started, monkeypatch):
    envs = make()
    twin = copy.deepcopy(envs)
    shared = play(envs)
    assert started
    started.clear()
    monkeypatch.setattr(threads, "n_cores", lambda: 1)
    assert data_equivalence(shared, play(twin), exact=True)
    assert not started


@pytest.mark.parametrize(("kind", "n_envs", "learn"), [(GrowingTNT, 2000, False), (TNT, 16, False), (TNT, 250, True)])
def test_a_small_batch_or_a_learning_lattice_starts_no_thread(kind, n_envs, learn, started):
    play(wrapped(kind, n_envs, learn))
    assert not started


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs fork and CPU affinity")
def test_a_forked_child_uses_threads_after_its_parent_did(started):
    envs = wrapped(GrowingTNT, 4100, learn=False)
    expected = play(envs)[-1][0]

    def in_child():
        started.clear()
        assert np.array_equal(play(envs)[-1][0], expected) and started

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_present_affinity_limits_the_threads():
    allowed, calls = os.sched_getaffinity(0), []
    os.sched_setaffinity(0, [min(allowed)])
    try:
        threads.share_out(calls.append, 1000, 1)
    finally:
        os.sched_setaffinity(0, allowed)
    assert calls == [slice(0, 1000)]
