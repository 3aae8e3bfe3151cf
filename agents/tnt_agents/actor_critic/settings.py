"""The settings of an actor-critic, checked once."""

from dataclasses import dataclass

import numpy as np

MAX_LAYERS = 32
MAX_UNITS = 4096
LEAST, MOST = 1e-9, 100


@dataclass(frozen=True)
class Settings:
    """See `ActorCritic` for what each means."""

    hidden: tuple[int, ...]
    seed: int
    gamma: float
    learning_rate: float
    exploration: float
    init_scale: float

    def __post_init__(self) -> None:
        hidden = self.hidden
        if not (
            isinstance(hidden, tuple | list)
            and 1 <= len(hidden) <= MAX_LAYERS
            and all(isinstance(units, int | np.integer) and 1 <= units <= MAX_UNITS for units in hidden)
        ):
            raise ValueError(f"hidden must list 1 to {MAX_LAYERS} layers of 1 to {MAX_UNITS} units, not {hidden!r}")
        object.__setattr__(self, "hidden", tuple(int(units) for units in hidden))
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise ValueError(f"seed must be a whole number of at least 0, not {self.seed!r}")
        if not isinstance(self.gamma, int | float | np.integer | np.floating) or not 0 <= self.gamma < 1:
            raise ValueError(f"gamma must be at least 0 and below 1, not {self.gamma!r}")
        for name in ("learning_rate", "exploration", "init_scale"):
            value = getattr(self, name)
            if not isinstance(value, int | float | np.integer | np.floating) or not LEAST <= value <= MOST:
                raise ValueError(f"{name} must be a number from {LEAST} to {MOST}, not {value!r}")
