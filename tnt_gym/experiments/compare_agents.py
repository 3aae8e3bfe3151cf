"""How an agent is written on the command line: its plugin's name, and what it sees of the env."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import FrameStackObservation, TransformObservation

import tnt_gym

FRAMES = 4
MAX_FRAMES = 999
OUTPUT = "state"
_FORMS = "NAME, NAME+stack[:FRAMES] or NAME+tnt[:state|bmu|belief|prototype]"
_FORM = re.compile(
    r"(?P<name>[^+]+)(\+(?P<stack>stack)(:(?P<frames>[1-9]\d*))?"
    r"|\+(?P<tnt>tnt)(:(?P<output>state|bmu|belief|prototype))?)?"
)


@dataclass(frozen=True)
class Contender:
    """An agent plugin that sees the raw env, its last `frames` observations, or this `output` of the TNT wrapper."""

    name: str
    frames: int | None = None
    output: Literal["state", "bmu", "belief", "prototype"] | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `ppo`, `ppo+stack`, `ppo+stack:8`, `ppo+tnt` or `ppo+tnt:belief`."""
        match = _FORM.fullmatch(text)
        if not match:
            raise ValueError(f"cannot read the agent {text!r}: write {_FORMS}")
        frames = int(match["frames"] or FRAMES)
        if frames > MAX_FRAMES:
            raise ValueError(f"{text!r} stacks more than {MAX_FRAMES} frames")
        output: Any = match["tnt"] and (match["output"] or OUTPUT)
        return cls(match["name"], frames if match["stack"] else None, output)

    def wrap(
        self, env: gym.Env[Any, Any], seed: int, like: Any = None, adapt: Callable[[Any], Any] = lambda env: env
    ) -> gym.Env[Any, Any]:
        """Return `env` as the agent sees it. Given `like`, an earlier result, share its map without teaching it.

        `adapt` is the plugin's. Frames are stacked after it, while a map takes the env's own observations.
        """
        if self.frames:
            return _stack(adapt(env), self.frames)
        if self.output:
            model = None if like is None else like.model
            return tnt_gym.TNTObservationWrapper(env, model, output=self.output, learn=like is None, seed=seed)
        return adapt(env)


def _stack(env: gym.Env[Any, Any], frames: int) -> gym.Env[Any, Any]:
    """Stack frames along a new first axis, or pictures along their channels, so that they are still pictures."""
    stacked: gym.Env[Any, Any] = FrameStackObservation(env, frames)
    space = stacked.observation_space
    if not (isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 4):
        return stacked
    axis = 0 if space.shape[1] < space.shape[3] else 2

    def join(pictures: Any) -> Any:
        return np.concatenate(pictures, axis=axis)

    return TransformObservation(stacked, join, gym.spaces.Box(join(space.low), join(space.high), dtype=np.uint8))
