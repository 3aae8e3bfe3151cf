"""Stop the set-ups in which one node id would mean different things in different copies of an env."""

from dataclasses import dataclass
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from tnt_gym.learners.base import Learner
from tnt_gym.wrappers.callers import Caller, find_caller

_GYMNASIUM_CALL = "TNTVectorObservationWrapper(gym.make_vec(env_id, num_envs))"
_SB3_CALL = "tnt_gym.sb3.VecTNT(make_vec_env(env_id, n_envs))"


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
    caller, value = find_caller(Caller.SYNC, Caller.ASYNC, Caller.ASYNC_WORKER, Caller.DUMMY, Caller.SUBPROCESS_WORKER)
    if caller is None:
        return None
    if caller is Caller.SUBPROCESS_WORKER:  # it cannot know how many workers there are
        return Copies(_SB3_CALL, separate=True, in_sb3_worker=True)
    if caller is Caller.ASYNC:  # the parent builds one copy to read its spaces
        return Copies(_GYMNASIUM_CALL, separate=len(value) > 1)
    if caller is Caller.ASYNC_WORKER:
        return Copies(_GYMNASIUM_CALL, separate=value > 0)
    return _copies_by_builder.setdefault(value, Copies(_SB3_CALL if caller is Caller.DUMMY else _GYMNASIUM_CALL))


class RaisesOnArrival:
    """Raises `ValueError` in the process that unpickles it. SB3 reports a worker's own errors as a bare `EOFError`."""

    def __init__(self, message: str) -> None:
        self.message = message

    def __reduce__(self) -> tuple[Any, ...]:
        return _refuse, (self.message,)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
