"""A Minari dataset as the fields of a `Recording`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np


def read_dataset(dataset: Any) -> dict[str, Any]:
    """Return the fields, given a dataset, its folder, or the id of one on this machine. Nothing is downloaded."""
    if isinstance(dataset, str | os.PathLike):
        dataset = _opened(os.fspath(dataset))
    if not hasattr(dataset, "iterate_episodes"):
        raise ValueError(f"expected a Minari dataset, its folder or its id, not a {type(dataset).__name__}")
    episodes = [episode for episode in dataset.iterate_episodes() if len(episode.rewards)]
    if not episodes:
        raise ValueError("the dataset has no steps")
    lengths = [len(episode.rewards) + 1 for episode in episodes]  # each holds its final observation
    starts = np.zeros(sum(lengths), bool)
    starts[np.cumsum(lengths) - lengths] = True
    steps = np.cumsum(~np.roll(starts, -1)) - 1  # a final observation repeats the action before it
    acted = ~np.roll(starts, -1)
    return {
        "observations": _joined([episode.observations for episode in episodes], slice(None)),
        "actions": _joined([episode.actions for episode in episodes], steps),
        "episode_starts": starts,
        "rewards": _joined([episode.rewards for episode in episodes], steps) * acted,
        "terminated": _joined([episode.terminations for episode in episodes], steps).astype(bool) & acted,
        "observation_space": dataset.observation_space,
        "action_space": dataset.action_space,
    }


def _opened(name: str) -> Any:
    try:
        import minari

        if not os.path.isdir(name):
            return minari.load_dataset(name, download=False)
        return minari.MinariDataset(Path(name, "data") if Path(name, "data").is_dir() else Path(name))
    except ImportError as error:
        raise ValueError(
            f'reading {name} as a Minari dataset needs the extra: pip install "tnt-gym[minari]"'
        ) from error
    except FileNotFoundError as error:
        raise ValueError(f"{name} is no file, and no Minari dataset on this machine") from error
    except (AssertionError, KeyError, ValueError) as error:
        raise ValueError(f"{name} is no Minari dataset that can be opened: {error}") from error


def _joined(batches: Sequence[Any], places: Any) -> Any:
    """Join Gymnasium's batches of a space, and take these places of the result."""
    if isinstance(batches[0], Mapping):
        return {key: _joined([batch[key] for batch in batches], places) for key in batches[0]}
    if isinstance(batches[0], tuple):
        return tuple(_joined(parts, places) for parts in zip(*batches, strict=True))
    return np.concatenate(batches)[places]
