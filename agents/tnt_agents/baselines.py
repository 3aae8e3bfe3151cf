"""The algorithms of Stable-Baselines3 as agent plugins. `settings` go to the algorithm's constructor."""

from collections.abc import Callable, Iterator
from functools import reduce
from importlib import import_module
from operator import getitem
from typing import Any, TypeVar

import gymnasium as gym
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

_ANY_ACTIONS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_SMALLEST_IMAGE = 36  # what the convolutions of SB3's default network need
_Plugin = TypeVar("_Plugin", bound=Callable[..., Any])


def flatten_for_sb3(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Return `env`, wrapped if SB3's default policies cannot take its observations.

    Those become a `Dict` of their innermost parts, each flattened unless SB3 takes it as it is. Parts of no fixed size,
    such as text, are left out.
    """
    space = env.observation_space
    if all(map(_fits_in_dict, space.values())) if isinstance(space, spaces.Dict) else _fits(space):
        return env
    parts = [(str(index), keys, part, _fits_in_dict(part)) for index, (keys, part) in enumerate(_parts(space))]
    if not parts:
        raise ValueError(f"the observation space {space} holds no numbers or symbols")

    def convert(observation: Any) -> dict[str, Any]:
        values = ((name, reduce(getitem, keys, observation), part, fits) for name, keys, part, fits in parts)
        return {name: value if fits else spaces.flatten(part, value) for name, value, part, fits in values}

    flat = spaces.Dict({name: part if fits else spaces.flatten_space(part) for name, _, part, fits in parts})
    return TransformObservation(env, convert, flat)


def _flattening(plugin: _Plugin) -> _Plugin:
    """Have the commands pass each of this plugin's envs through `flatten_for_sb3`."""
    vars(plugin)["adapt"] = flatten_for_sb3
    return plugin


@_flattening
def ppo(env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> Any:
    """Proximal policy optimisation."""
    return _build("stable_baselines3", "PPO", _ANY_ACTIONS, env, seed=seed, **settings)


@_flattening
def a2c(env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> Any:
    """Advantage actor-critic."""
    return _build("stable_baselines3", "A2C", _ANY_ACTIONS, env, seed=seed, **settings)


@_flattening
def dqn(env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> Any:
    """Deep Q-learning, for `Discrete` actions."""
    return _build("stable_baselines3", "DQN", (spaces.Discrete,), env, seed=seed, **settings)


@_flattening
def sac(env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> Any:
    """Soft actor-critic, for `Box` actions."""
    return _build("stable_baselines3", "SAC", (spaces.Box,), env, seed=seed, **settings)


@_flattening
def recurrent_ppo(env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> Any:
    """PPO with an LSTM. Pass `state` and `episode_start` to its `predict`."""
    return _build("sb3_contrib", "RecurrentPPO", _ANY_ACTIONS, env, seed=seed, **settings)


def _build(package: str, name: str, actions: tuple[type, ...], env: gym.Env[Any, Any], **settings: Any) -> Any:
    try:
        algorithm = getattr(import_module(package), name)
    except ModuleNotFoundError as error:
        raise ValueError(f'{name} needs the sb3 extra: run pip install ".[sb3]" in a clone of tnt-gym') from error
    if not isinstance(env.action_space, actions):
        raise ValueError(
            f"{name} takes {' or '.join(kind.__name__ for kind in actions)} actions, not {env.action_space}"
        )
    _check_space(name, "actions", env.action_space)
    space = env.observation_space
    for part in space.values() if isinstance(space, spaces.Dict) else [space]:
        _check_space(name, "observations", part)
    policy = _network(space) + ("LstmPolicy" if name == "RecurrentPPO" else "Policy")
    return algorithm(env=env, **{"policy": policy, "device": "cpu", **settings})


def _check_space(name: str, role: str, space: gym.Space[Any]) -> None:
    """Refuse what SB3 would trip on in mid-training, or silently read as starting from 0."""
    if not isinstance(space, _ANY_ACTIONS):
        raise ValueError(f"{name} cannot take {type(space).__name__} {role}")
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and space.start.any():
        raise ValueError(f"{name} needs {role} that count from 0, not {space}")


def _network(space: gym.Space[Any]) -> str:
    if isinstance(space, spaces.Dict):
        return "MultiInput"
    return "Cnn" if _image_side(space) >= _SMALLEST_IMAGE else "Mlp"


def _image_side(space: gym.Space[Any]) -> int:
    """Return the shorter side of what SB3 takes for a picture, and 0 for any other space."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == "uint8"):
        return 0
    return sorted(space.shape)[1] if (space.low == 0).all() and (space.high == 255).all() else 0


def _fits(space: gym.Space[Any]) -> bool:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space.start.ndim <= 1 and not space.start.any()
    return isinstance(space, spaces.Box | spaces.MultiBinary) and space.shape != ()


def _fits_in_dict(space: gym.Space[Any]) -> bool:
    """In a `Dict`, SB3 gives every picture convolutions, however small it is."""
    return _fits(space) and not 0 < _image_side(space) < _SMALLEST_IMAGE


def _parts(space: gym.Space[Any], keys: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], gym.Space[Any]]]:
    """Yield the innermost parts that have a fixed size, each after the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*keys, key))
    elif isinstance(space, _ANY_ACTIONS) or (isinstance(space, spaces.OneOf) and space.is_np_flattenable):
        yield keys, space
