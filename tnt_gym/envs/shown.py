"""The render modes and the window of a single env."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.core import ActType, ObsType

from tnt_gym.envs.time_limit import TimeLimitedEnv

if TYPE_CHECKING:
    from tnt_gym.rendering.window import Window


class ShownEnv(TimeLimitedEnv[ObsType, ActType], ABC):
    """An env that returns its `_picture`, or in "human" mode shows it in a window."""

    def __init__(self, render_mode: str | None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode must be one of {self.metadata['render_modes']}, not {render_mode!r}")
        self.render_mode = render_mode
        self._steps = -1  # before the first reset
        self._window: Window | None = None

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._steps < 0:
            raise gym.error.ResetNeeded("call reset() before render()")
        frame = self._picture()
        if self.render_mode != "human":
            return frame
        if self._window is None:
            from tnt_gym.rendering.window import Window

            self._window = Window(self.spec.id if self.spec else type(self).__name__, self.metadata["render_fps"])
        self._window.show(frame)
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()

    @abstractmethod
    def _picture(self) -> Any: ...
