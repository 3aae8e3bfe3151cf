"""Open a saved learner of any kind."""

from importlib import import_module
from os import PathLike
from os.path import abspath
from weakref import WeakKeyDictionary

from tnt_gym.learners.base import Learner
from tnt_gym.storage.archive import read_archive
from tnt_gym.storage.spaces import build_space

_HOMES = {
    "GrowingTNT": "tnt_gym.learners.growing.model",
    **dict.fromkeys(("SOM", "THSOM", "T2HSOM", "TNT"), "tnt_gym.learners.lattice.model"),
}
loaded_from: WeakKeyDictionary[Learner, str] = WeakKeyDictionary()
"""The file that `load` read each model from."""


def load(path: str | PathLike[str]) -> Learner:
    """Return the model that `save` wrote to `path`. A damaged or foreign file raises `ValueError`."""
    kind, meta, arrays = read_archive(path)
    if kind not in _HOMES:
        raise ValueError(f"{path} holds a {kind!r}, which is none of the learners {', '.join(_HOMES)}")
    learner: type[Learner] = getattr(import_module(_HOMES[kind]), kind)
    try:
        observation_space, action_space = map(build_space, meta["spaces"])
        model = learner._restore(observation_space, action_space, dict(meta["settings"]), arrays)
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"{path} does not hold a valid {kind}: {cause}") from error
    loaded_from[model] = abspath(path)
    return model
