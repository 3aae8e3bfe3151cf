"""The algorithms of Stable-Baselines3 as agent plugins. `settings` go to the algorithm's constructor."""

from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium import spaces

_ANY_ACTIONS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_SMALLEST_IMAGE = 36  # what the convolutions of SB3's default network need


def ppo(env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> Any:
    """Proximal policy optimisation."""
    return _build("stable_baselines3", "PPO", _ANY_ACTIONS, env, seed=seed, **settings)


def a2c(env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> Any:
    """Advantage actor-critic."""
    return _build("stable_baselines3", "A2C", _ANY_ACTIONS, env, seed=seed, **settings)


def dqn(env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> Any:
    """Deep Q-learning, for `Discrete` actions."""
    return _build("stable_baselines3", "DQN", (spaces.Discrete,), env, seed=seed, **settings)


def sac(env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> Any:
    """Soft actor-critic, for `Box` actions."""
    return _build("stable_baselines3", "SAC", (spaces.Box,), env, seed=seed, **settings)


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
    from stable_baselines3.common.preprocessing import is_image_space

    if isinstance(space, spaces.Dict):
        return "MultiInput"
    return "Cnn" if is_image_space(space) and sorted(space.shape or ())[1] >= _SMALLEST_IMAGE else "Mlp"
