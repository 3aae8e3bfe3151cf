"""Agents by name, from the entry points that this or any other package declares."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any

GROUP = "tnt_gym.agents"


def agent_names() -> list[str]:
    """Return the names of all installed agents, in order."""
    return sorted(entry_points(group=GROUP).names)


def find_agent(name: str) -> Callable[..., Any]:
    """Return the callable `(env, *, seed=0, **settings) -> agent` that goes by `name`."""
    if name not in agent_names():
        raise ValueError(f"unknown agent {name!r}; the agents are {', '.join(agent_names())}")
    try:
        return entry_points(group=GROUP)[name].load()
    except ImportError as error:
        raise ValueError(f"the agent {name!r} cannot be loaded: {error}") from error


def adapter_of(plugin: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return the plugin's optional `adapt(env) -> env`, which gives observations that its agent can take."""
    return getattr(plugin, "adapt", lambda env: env)
