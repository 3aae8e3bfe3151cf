"""How the .xz files here were made, with commit d5c48ae on the path: `python make.py FOLDER`.

Each saved file has a `.said.npz` beside it, with a recording and what that code said of the model and the recording.
"""

import lzma
import os
import signal
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from tnt_agents import ActorCritic, BeliefPlanner
from tnt_gym import SOM, T2HSOM, THSOM, TNT, GrowingTNT, TNTObservationWrapper
from tnt_gym.learners.growing import training

FOLDER, TEST_STEPS = Path(sys.argv[1]), 1000


def keep(name, saved, **said):
    saved.save(path := FOLDER / f"{name}.npz")
    path.with_suffix(".npz.xz").write_bytes(lzma.compress(path.read_bytes(), preset=9))
    path.unlink()
    np.savez_compressed(FOLDER / f"{name}.said.npz", **said)


def said_of(model, observations, actions, starts):
    said = {"nodes": model.nodes, "prototypes": model.prototypes[model.nodes], "actions": actions, "starts": starts}
    parts = observations if isinstance(observations, dict) else {"": observations}
    said |= {f"observations/{key}": values for key, values in parts.items()}
    if model.n_nodes:
        said["bmus"] = model.filter(observations, actions, starts)
    if isinstance(model, GrowingTNT):
        return said | {"experience": np.array(model.experience()), "steps_learned": model.steps_learned}
    return said | {"weights": model.weights}


def maze(size, **settings):
    return gym.make("NoisyMaze-v0", **{"size": size, "maze_seed": 3, "goal": None, **settings}).unwrapped


def coarse(numbers):
    """Numbers with few bits compress well."""
    return np.round(np.asarray(numbers, float) * 32) / 32


def walks(env, see=lambda walk, rng: coarse(walk.observations)):
    def walk(steps, seed):
        drawn = env.walk(steps, seed)
        return see(drawn, np.random.default_rng(seed)), drawn.actions, drawn.episode_starts

    return walk


def teach(model, recording, until=lambda: False):
    tracker = model.tracker()
    for row, action in zip(*model._encode(*recording), strict=True):
        tracker.step(row, int(action), True)
        if until():
            break
    return model


def drift(steps, seed):
    rng = np.random.default_rng(seed)
    actions = rng.integers(4, size=steps)
    changes = 4 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])[np.roll(actions, 1)] + rng.normal(0, 0.4, (steps, 2))
    changes[::50] = 100 * rng.random((steps // 50, 2))
    return coarse(changes.reshape(-1, 50, 2).cumsum(axis=1).reshape(-1, 2)), actions, np.arange(steps) % 50 == 0


def padded(walk, rng):
    return coarse(np.hstack((walk.observations, rng.normal(0, 1 / 3, (len(walk.states), 10)))))


def numbers(width):
    return Box(-np.inf, np.inf, (width,), np.float64)


def keep_maps():
    small, four = maze(6, max_steps=100), Discrete(4)
    plain, room = walks(small), gym.make("AliasedRoom-v0", goal=None).unwrapped
    mixed = walks(small, lambda walk, rng: {"at": coarse(walk.observations), "colour": walk.states % 3})
    for name, space, walk, steps, settings in (
        ("maze", numbers(2), plain, 6000, {}),
        ("continuum", numbers(2), drift, 5000, {"max_nodes": 256}),
        ("wide", numbers(12), walks(small, padded), 6000, {}),
        ("mixed", Dict(at=numbers(2), colour=Discrete(3)), mixed, 4000, {}),
        ("full", numbers(2), plain, 4000, {"max_nodes": 12}),
        ("ring", room.observation_space, walks(room, lambda walk, rng: walk.observations), 270_000, {}),
    ):
        model = GrowingTNT(space, four, **settings).fit(*walk(steps, 0))
        keep(name, model, **said_of(model, *walk(TEST_STEPS, 1)))
    for name, steps in (("empty", 0), ("waiting", 3100)):
        model = GrowingTNT(numbers(2), four)
        assert not steps or teach(model, plain(steps, 0)).steps_learned < steps
        keep(name, model, **said_of(model, *plain(TEST_STEPS, 1)))
    for kind in (SOM, THSOM, T2HSOM, TNT):
        model = kind(Box(-1, 7, (2,), np.float64), four, lattice=(4, 5)).fit(*plain(3000, 0))
        keep(kind.__name__.lower(), model, **said_of(model, *plain(TEST_STEPS, 1)))


def keep_clones():
    x_only, model = (
        walks(maze(6), lambda walk, rng: coarse(walk.observations[:, :1])),
        GrowingTNT(numbers(1), Discrete(4)),
    )
    search = model.trainer.search
    teach(model, x_only(200_000, 0), lambda: search.round and search.round.n_sweeps and len(search.round.labels))
    assert search.round
    keep("mid-round", model, **said_of(model, *x_only(TEST_STEPS, 1)))
    assert len(teach(model, x_only(150_000, 2), lambda: len(search.vouched)).trainer.search.vouched)
    keep("adopted", model, **said_of(model, *x_only(TEST_STEPS, 1)))


def keep_interrupted():
    """One Ctrl-C lands as the sampler returns for more room. That code could not load the file."""
    env, label = TNTObservationWrapper(gym.make("NoisyMaze-20x20-v0", goal=None)), training.label

    def interrupted(net, tape, *rest):
        result, clock = label(net, tape, *rest), tape.clock[0]
        if result[1] and (tape.steps["slot"][clock["labelled"] : clock["now"]] >= 0).any():
            os.kill(os.getpid(), signal.SIGINT)
        return result

    signal.signal(signal.SIGINT, signal.default_int_handler)
    env.reset(seed=0)
    training.label = interrupted
    try:
        for action in np.random.default_rng(0).integers(4, size=200_000).tolist():
            env.step(action)
    except KeyboardInterrupt:
        keep("interrupted", env.model, **said_of(env.model, *env.unwrapped.walk(TEST_STEPS, 1)[:3]))
    training.label = label


def keep_agents():
    env = gym.make("NoisyMaze-5x5-v0")
    agent, walk = BeliefPlanner(env).learn(3000), env.unwrapped.walk(TEST_STEPS, 1)
    centres = env.unwrapped.true_model().centres.astype(np.float32)
    for name, goal in (("planner-task", None), ("planner-goal", centres[7])):
        agent.set_goal(goal)
        chosen = agent.predict(centres, deterministic=True)[0]
        keep(name, agent, asked=centres, chosen=chosen, values=agent.action_values, **said_of(agent.model, *walk[:3]))
    asked = np.random.default_rng(0).uniform(-1, 1, (50, 3)).astype(np.float32)
    for rule in ("paper", "replay"):
        agent = ActorCritic(gym.make("Pendulum-v1"), rule=rule, hidden=(8, 4)).learn(1500)
        keep(f"{rule}-rule", agent, asked=asked, chosen=agent.predict(asked, deterministic=True)[0])


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        for make in (keep_maps, keep_interrupted, keep_agents, keep_clones):
            make()
