"""Planning on a map that was fitted to a Minari dataset, with no further step."""

import os
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from tnt_gym.model.recording import Recording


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
