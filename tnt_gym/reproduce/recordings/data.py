"""The recordings of `--files DIR`, with their authors' labels, which are only for scoring."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tnt_gym.arrays import IntArray
from tnt_gym.model.recording import Recording

CREDIT = """\
The recordings are not part of this project. `DIR` holds them as their authors published them:

| Files in `DIR` | From | By |
|---|---|---|
| `ion_channel/outfinaltest328.csv`, `outfinaltest78.csv` | RichardBJ/Deep-Channel at 230d134 (MIT licence) | Celik et al. (2020): simulated gating, played through a real amplifier |
| `mocap6/sensor_data_per_tstep.csv`, `actions_per_tstep.csv` | bnpy/bnpy at ffc2242 (BSD licence) | Fox et al. (2014), from CMU's motion capture: 12 joint readings, and 12 labelled exercises |
| `occupancy/datatraining.txt` | LuisM78/Occupancy-detection-data at ba2b1d7 (UCI 357) | Candanedo and Feldheim (2016): a room's temperature, humidity, light and CO₂ by the minute |"""  # noqa: E501


@dataclass(frozen=True)
class Source:
    """Where a recording and its labels are, and what its groups must reach."""

    file: str
    observations: tuple[str | int, ...]
    label: str | int
    groups: int
    measure: str
    target: float
    episode: str | None = None
    label_file: str | None = None
    raced: bool = False
    """Whether `fit` must take at most half the CPU time of hmmlearn's search."""


SOURCES = {
    "ion-channel-328": Source("ion_channel/outfinaltest328.csv", (1,), 2, 6, "macro-F1", 0.94, raced=True),
    "ion-channel-78": Source("ion_channel/outfinaltest78.csv", (1,), 2, 2, "macro-F1", 0.80, raced=True),
    "mocap6": Source(
        "mocap6/sensor_data_per_tstep.csv",
        tuple(range(2, 14)),
        "action_name",
        12,
        "accuracy",
        0.70,
        episode="seq_id",
        label_file="mocap6/actions_per_tstep.csv",
    ),
    "occupancy": Source(
        "occupancy/datatraining.txt", ("Temperature", "Humidity", "Light", "CO2"), "Occupancy", 8, "accuracy", 0.96
    ),
}


class Data(NamedTuple):
    whole: Recording
    labels: IntArray

    def split(self) -> tuple[Recording, Recording]:
        """Return the first two thirds and the rest: of the episodes, if there are several, and else of the steps."""
        starts = np.flatnonzero(self.whole.episode_starts)
        cut = starts[2 * len(starts) // 3] if len(starts) > 2 else 2 * len(self.labels) // 3
        return _part(self.whole, slice(cut)), _part(self.whole, slice(cut, None))


def read(folder: Path, source: Source, most: int | None) -> Data:
    """Return a recording, or only its first steps."""
    whole = Recording.from_table(folder / source.file, source.observations, episode=source.episode)
    labels = Recording.from_table(folder / (source.label_file or source.file), symbols=source.label).observations
    if len(labels) != len(whole.observations):
        raise ValueError(f"{folder / source.file} has {len(whole.observations):,} rows, and {len(labels):,} labels")
    return Data(_part(whole, slice(most)), labels[whole.rows][:most])


def _part(recording: Recording, steps: slice) -> Recording:
    fields: Any = {name: getattr(recording, name)[steps] for name in ("observations", "episode_starts")}
    return replace(recording, **fields, acted=None, rows=None)
