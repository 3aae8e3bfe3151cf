"""A wrapper is told nothing about who builds, trains on or evaluates it, so it looks at its callers.

These are the only places where it does. If a library renames one, its guard finds nothing, and a test fails.
"""

import sys
from enum import Enum
from types import FrameType
from typing import Any


class Caller(Enum):
    """A module, a function in it, and the variable that is read there."""

    SYNC = "gymnasium.vector.sync_vector_env", "__init__", "self"
    ASYNC = "gymnasium.vector.async_vector_env", "__init__", "env_fns"
    ASYNC_WORKER = "gymnasium.vector.async_vector_env", "_async_worker", "index"
    DUMMY = "stable_baselines3.common.vec_env.dummy_vec_env", "__init__", "self"
    DUMMY_SET_ATTR = "stable_baselines3.common.vec_env.dummy_vec_env", "set_attr", "self"
    SUBPROCESS_WORKER = "stable_baselines3.common.vec_env.subproc_vec_env", "_worker", "remote"
    LOAD = "stable_baselines3.common.base_class", "load", "env"
    LEARN = "stable_baselines3.common.base_class", "_setup_learn", "self"
    CALLBACK = "stable_baselines3.common.callbacks", "on_step", "self"
    EVALUATED_AGENT = "stable_baselines3.common.evaluation", "evaluate_policy", "model"
    EVALUATION_ENV = "stable_baselines3.common.evaluation", "evaluate_policy", "env"


def find_caller(*callers: Caller, depth: int = sys.maxsize) -> tuple[Caller | None, Any]:
    """Return the innermost of these within `depth` calls of the function that asks, and its variable; or two Nones."""
    wanted = {caller.value[:2]: caller for caller in callers}
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and depth >= 0:
        caller = wanted.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name))
        if caller is not None and caller.value[2] in frame.f_locals:
            return caller, frame.f_locals[caller.value[2]]
        frame, depth = frame.f_back, depth - 1
    return None, None
