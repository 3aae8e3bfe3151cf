"""Stop the set-ups in which one node id would mean different things in different copies of an env.

A wrapper is told nothing about who builds or evaluates it, so it looks at its callers.
"""

import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from tnt_gym.learners.base import Learner

_GYMNASIUM_CALL = "TNTVectorObservationWrapper(gym.make_vec(env_id, num_envs))"
_SB3_CALL = "tnt_gym.sb3.VecTNT(make_vec_env(env_id, n_envs))"

_SYNC = ("gymnasium.vector.sync_vector_env", "__init__")
_ASYNC = ("gymnasium.vector.async_vector_env", "__init__")
_ASYNC_WORKER = ("gymnasium.vector.async_vector_env", "_async_worker")
_DUMMY = ("stable_baselines3.common.vec_env.dummy_vec_env", "__init__")
_SUBPROCESS_WORKER = ("stable_baselines3.common.vec_env.subproc_vec_env", "_worker")
_EVALUATION = ("stable_baselines3.common.evaluation", "evaluate_policy")


@dataclass
class Copies:
    """The single wrappers inside one vector env. If their models are `separate` objects, none may learn."""

    right_call: str = ""
    separate: bool = False
    in_sb3_worker: bool = False
    model: Learner | None = None
    learning: bool = False

    @property
    def refusal(self) -> str:
        return (
            "each copy of this vector env would learn a map of its own, so one id would mean different states. "
            f"Wrap the vector env instead: {self.right_call}. Or give every copy the same model, with learn=False."
        )

    def admit(self, model: Learner, learn: bool) -> bool:
        """Add a copy, and return whether ids still mean the same in all."""
        self.separate |= self.model is not None and model is not self.model
        self.model = model
        self.learning |= learn
        return not (self.separate and self.learning)


_copies_by_builder: WeakKeyDictionary[Any, Copies] = WeakKeyDictionary()


def copies_being_built() -> Copies | None:
    """Return the record of the vector env that is building the caller, if there is one."""
    place, frame = _find_caller(_SYNC, _ASYNC, _ASYNC_WORKER, _DUMMY, _SUBPROCESS_WORKER)
    if frame is None:
        return None
    if place == _SUBPROCESS_WORKER:  # it cannot know how many workers there are
        return Copies(_SB3_CALL, separate=True, in_sb3_worker=True)
    if place == _ASYNC:  # the parent builds one copy to read its spaces
        return Copies(_GYMNASIUM_CALL, separate=len(frame.f_locals["env_fns"]) > 1)
    if place == _ASYNC_WORKER:
        return Copies(_GYMNASIUM_CALL, separate=frame.f_locals["index"] > 0)
    return _copies_by_builder.setdefault(
        frame.f_locals["self"], Copies(_SB3_CALL if place == _DUMMY else _GYMNASIUM_CALL)
    )


class RaisesOnArrival:
    """Raises `ValueError` in the process that unpickles it. SB3 reports a worker's own errors as a bare `EOFError`."""

    def __init__(self, message: str) -> None:
        self.message = message

    def __reduce__(self) -> tuple[Any, ...]:
        return _refuse, (self.message,)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def env_of_evaluated_agent() -> Any:
    """Return the training env of the agent that SB3 is evaluating on the caller, or None."""
    _, frame = _find_caller(_EVALUATION)
    agent = frame and frame.f_locals["model"]
    return agent.get_env() if agent is not None and hasattr(agent, "get_env") else None


def _find_caller(*places: tuple[str, str]) -> tuple[tuple[str, str] | None, FrameType | None]:
    """Return the innermost of these (module, function) pairs on the stack."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if (place := (frame.f_globals.get("__name__", ""), frame.f_code.co_name)) in places:
            return place, frame
        frame = frame.f_back
    return None, None
