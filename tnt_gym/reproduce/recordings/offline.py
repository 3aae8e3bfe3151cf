"""Planning on a map that was fitted to a Minari dataset, with no further step."""

import os
import warnings
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from tnt_gym.experiments.plugins import find_agent
from tnt_gym.experiments.walks import record_walk
from tnt_gym.learners.growing.model import GrowingTNT
from tnt_gym.model.recording import Recording
from tnt_gym.reproduce.episodes import best_actions, first_episodes
from tnt_gym.reproduce.planning.worlds import World

DISCOUNT = 0.95
WORLDS = {
    "maze-10x10": World("", "NoisyMaze-10x10-v0", 0, 2000),
    "tiger": World("", "Tiger-v0", 0, 20_000),
}


def plan_offline(world: World, steps: int, seed: int, quick: bool) -> dict[str, Any]:
    """Return the mean returns and lengths of the planner on the fitted map, and then on the true model."""
    env: Any = world.make(seed)
    with TemporaryDirectory() as folder:
        write_dataset(record_walk(env, steps, seed), Path(folder, "random-v0"))
        recording = Recording.from_minari(Path(folder, "random-v0"))
    assert recording.observation_space is not None
    model = GrowingTNT(recording.observation_space, recording.action_space, seed=seed).fit(recording)
    world, played = replace(world, episodes=2) if quick else world, []
    for known in (model, env.unwrapped.true_model()):
        agent = find_agent("planner")(env, model=known, seed=seed, gamma=DISCOUNT)
        played.append(first_episodes(best_actions(agent), world.make_many(seed), seed, DISCOUNT))
    return {
        "nodes": model.n_nodes,
        "returns": [each.returns.mean() for each in played],
        "lengths": [each.lengths.mean() for each in played],
    }


def write_dataset(walk: Recording, folder: Path) -> None:
    """Have Minari write what `record_walk` returned. The folder's name is the id, such as walk-v0."""
    import minari
    from minari.data_collector import EpisodeBuffer

    def batch(space: Any, values: list[Any]) -> Any:
        empty: Any = create_empty_array(space, len(values))
        return concatenate(space, values, empty)

    bounds, episodes = np.flatnonzero(np.append(walk.episode_starts, True)), []
    for first, end in pairwise(bounds):
        steps = slice(first, end - 1)
        episodes.append(
            EpisodeBuffer(
                observations=batch(walk.observation_space, walk.observations[first:end]),
                actions=batch(walk.action_space, walk.actions[steps]),
                rewards=walk.rewards[steps],
                terminations=walk.terminated[steps],
                truncations=(np.arange(first, end - 1) == end - 2) & ~walk.terminated[steps],
            )
        )
    spaces: Any = {"observation_space": walk.observation_space, "action_space": walk.action_space}
    with patch.dict(os.environ, MINARI_DATASETS_PATH=str(folder.parent)), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of each optional field, such as the author's address
        minari.create_dataset_from_buffers(folder.name, episodes, **spaces)
