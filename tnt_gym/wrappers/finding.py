"""Find one of our wrappers, or its map, under other wrappers."""

from typing import Any, NamedTuple

from tnt_gym.learners.base import Learner


class FoundMap(NamedTuple):
    model: Learner
    learning: bool


def find_wrapper(env: Any) -> Any:
    """Return the outermost tnt-gym wrapper of a Gymnasium env, a Gymnasium vector env or an SB3 vector env."""
    if (wrapper := _outermost(env)) is None:
        raise ValueError(
            f"{env} has no tnt-gym wrapper around it. To reach one in each copy of a vector env, "
            'use envs.unwrapped.call("freeze"), or with SB3 venv.env_method("freeze")'
        )
    return wrapper


def find_map(env: Any) -> FoundMap | None:
    """Return the map of the outermost wrapper, which may also be inside an SB3 vector env."""
    if (wrapper := _outermost(env)) is not None:
        return FoundMap(wrapper.model, wrapper.learning)
    inside = hasattr(env, "has_attr") and env.has_attr("tracker")
    if inside and isinstance(model := env.get_attr("model", [0])[0], Learner):
        return FoundMap(model, any(env.get_attr("learning")))
    return None


def _outermost(layer: Any) -> Any:
    from tnt_gym.wrappers.base import MapWrapper

    while layer is not None and not isinstance(layer, MapWrapper):
        own = getattr(layer, "__dict__", {})
        layer = own.get("venv", own.get("env"))
    return layer
