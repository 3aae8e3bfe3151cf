"""The measures of `tnt-gym reproduce spaces` that need no exact filter."""

from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.cluster.vq import vq
from scipy.stats import binom

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.model.recording import Walk
from tnt_gym.reproduce.measuring import Figures, Run, Trial
from tnt_gym.reproduce.walking import Env, advance, random_steps, record
from tnt_gym.wrappers.single import TNTObservationWrapper

IMAGES = "84×84×3 images"
_FALSE_ALARMS = 0.001
_HELD_OUT = 10_000  # added to a trial's seed


class Camera(gym.Env[Any, Any]):
    """A noisy 84×84 colour picture of a square that moves on a 6×6 board."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, 255, (84, 84, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = self.np_random.integers(6, size=2)
        return self._picture(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._cell = np.clip(self._cell + ((-1, 0), (1, 0), (0, -1), (0, 1))[action], 0, 5)
        return self._picture(), 0.0, False, False, {}

    def _picture(self) -> Any:
        picture = np.frombuffer(self.np_random.bytes(84 * 84 * 3), np.uint8).reshape(84, 84, 3) // 8
        top, left = 14 * self._cell
        picture[top : top + 14, left : left + 14, 0] += 200
        return picture


def compare_with_table(trial: Trial) -> Figures:
    """Hold the map of a noiseless tabular env against the states that were visited and the env's own table."""
    run = Run(trial)
    model, source = run.model, run.world.source
    walk = source.walk(model.steps_learned, trial.seed)  # the very steps that it learned from
    states, visited = model.prototypes[model.nodes].argmax(axis=1), np.unique(walk.states)
    going_on, tries = ~walk.episode_starts[1:], np.zeros((model.actions.n, run.n_states), np.int64)
    np.add.at(tries, (walk.actions[:-1][going_on], walk.states[:-1][going_on]), 1)
    learned, seen = np.zeros((model.actions.n, run.n_states, run.n_states)), model.experience()
    sources, targets = (states[np.searchsorted(model.nodes, ids)] for ids in (seen.sources, seen.targets))
    np.add.at(learned, (seen.moves, sources, targets), seen.counts)
    learned /= np.maximum(learned.sum(axis=2, keepdims=True), 1.0)
    smoothed = np.zeros_like(learned)
    for action, table in enumerate(smoothed):
        table[np.ix_(states, states)] = model.transitions(action).toarray()[np.ix_(model.nodes, model.nodes)]
    true = np.stack([matrix.toarray() for matrix in source.true_model().transitions])
    uncovered = len(np.setdiff1d(visited, states))
    return {
        "nodes": model.n_nodes,
        "uncovered": uncovered,
        "spare": model.n_nodes - (len(visited) - uncovered),
        "unlikely": count_unlikely(learned[tries > 0], true[tries > 0], tries[tries > 0]),
        "smoothing": (_excess(smoothed[tries > 0], true[tries > 0], tries[tries > 0]) * tries[tries > 0, None]).max(),
    }


def count_unlikely(learned: FloatArray, true: FloatArray, tries: IntArray) -> int:
    """Count the probabilities outside their binomial intervals. True frequencies give none in 99.9 % of walks."""
    return int(np.count_nonzero(_excess(learned, true, tries) > 1e-9))


def _excess(learned: FloatArray, true: FloatArray, tries: IntArray) -> FloatArray:
    """Return how far each probability lies outside its interval."""
    rows, columns = np.nonzero((true > 0) & (true < 1 - 1e-9))
    bounds = np.stack((true, true))
    confidence = 1 - _FALSE_ALARMS / max(len(rows), 1)
    bounds[:, rows, columns] = np.divide(binom.interval(confidence, tries[rows], true[rows, columns]), tries[rows])
    return np.abs(learned - np.clip(learned, *bounds))


def wrap_and_check(trial: Trial) -> Figures:
    """Check every belief of a learning wrapper and some other outputs."""
    count = trial.steps // trial.shortening
    env = TNTObservationWrapper(_make(trial), output="belief", seed=trial.seed)
    invalid, winners = 0, set()
    for belief, _, _, info in islice(random_steps(env, trial.seed), count):
        invalid += not (belief in env.observation_space and abs(belief.sum() - 1) < 1e-4)
        winners.add(info["tnt"]["bmu"])
    for output in ("bmu", "prototype"):
        frozen = TNTObservationWrapper(_make(trial), env.model, output=output, learn=False)
        steps = islice(random_steps(frozen, trial.seed + _HELD_OUT), count // 20)
        invalid += sum(step[0] not in frozen.observation_space for step in steps)
    return {"invalid": invalid, "used": len(winners.intersection(env.model.nodes))}


def predict_next(trial: Trial) -> Figures:
    """Compare `transitions(action) @ prototypes` with k-means, as predictions of the next observation."""
    count = trial.steps // trial.shortening
    env = TNTObservationWrapper(_make(trial), seed=trial.seed)
    advance(random_steps(env, trial.seed), count)
    model = env.model
    seen, held_out = (record(_make(trial), count, seed) for seed in (trial.seed, trial.seed + _HELD_OUT))
    moves = model.actions.encode_many(held_out.actions)
    ours = np.stack([model.transitions(model.actions.decode(m)) @ model.prototypes for m in range(model.actions.n)])

    scale = seen.observations.std(axis=0).astype(np.float64)
    centres = k_means(seen.observations / scale, model.n_nodes, np.random.default_rng(trial.seed))
    labels, new_labels = (vq(walk.observations / scale, centres)[0] for walk in (seen, held_out))
    coded = seen._replace(actions=model.actions.encode_many(seen.actions), states=labels)
    theirs = scale * next_by_counts(centres, coded, model.actions.n)

    going_on = ~held_out.episode_starts[1:]
    errors = np.stack((ours[moves, model.filter(*held_out[:3])], theirs[moves, new_labels]))
    errors = np.mean((errors[:, :-1] - held_out.observations[1:])[:, going_on] ** 2, axis=1)
    return {
        "nodes": model.n_nodes,
        "error_ratio": np.divide(*(errors / scale**2).sum(axis=1)),
        "raw_error_ratio": np.divide(*errors.sum(axis=1)),
    }


def k_means(points: FloatArray, k: int, rng: np.random.Generator) -> FloatArray:
    """Return centres from greedy k-means++ (the best of several candidates each time) and Lloyd's iterations."""
    centres, squares = np.empty((k, points.shape[1])), (points**2).sum(axis=1)
    centres[0] = rng.choice(points)
    nearest = ((points - centres[0]) ** 2).sum(axis=1)
    for index in range(1, k):
        drawn = nearest.cumsum().searchsorted(rng.random(2 + int(np.log(k))) * nearest.sum()).clip(max=len(points) - 1)
        options = np.clip(squares[drawn, None] - 2 * points[drawn] @ points.T + squares, 0, nearest)
        best = options.sum(axis=1).argmin()
        centres[index], nearest = points[drawn[best]], options[best]
    for _ in range(100):
        labels, sums, before = vq(points, centres)[0], np.zeros_like(centres), centres.copy()
        np.add.at(sums, labels, points)
        sizes = np.bincount(labels, minlength=k)[:, None]
        np.divide(sums, sizes, out=centres, where=sizes > 0)
        if np.array_equal(centres, before):
            break
    return centres


def next_by_counts(centres: FloatArray, walk: Walk, n_actions: int) -> FloatArray:
    """Return the mean next centre for each action and centre, where `walk.states` are indices of centres.

    An untried action gets the centre's mean under all actions, and a centre that was never left stays in place.
    """
    going_on = ~walk.episode_starts[1:]
    rows = walk.actions[:-1][going_on], walk.states[:-1][going_on]
    sums, counts = np.zeros((n_actions, *centres.shape)), np.zeros((n_actions, len(centres), 1))
    np.add.at(sums, rows, centres[walk.states[1:][going_on]])
    np.add.at(counts, rows, 1)
    pooled = np.divide(sums.sum(axis=0), counts.sum(axis=0), out=centres.copy(), where=counts.any(axis=0))
    return np.where(counts > 0, sums / np.maximum(counts, 1), pooled)


def _make(trial: Trial) -> Env:
    return Camera() if trial.world == IMAGES else gym.make(trial.world)
