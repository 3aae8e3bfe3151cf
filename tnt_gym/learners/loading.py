"""Open a saved model of any kind."""

from importlib import import_module
from io import BytesIO
from os import PathLike, fspath
from os.path import abspath
from typing import Any
from weakref import WeakKeyDictionary

from tnt_gym.model.base import StateModel
from tnt_gym.model.logs.legend import Legend
from tnt_gym.storage.archive import Archive, read_archive, read_from
from tnt_gym.storage.spaces import build_space

_HOMES = {
    "GrowingTNT": "tnt_gym.learners.growing.model",
    **dict.fromkeys(("SOM", "THSOM", "T2HSOM", "TNT"), "tnt_gym.learners.lattice.model"),
    "POMDP": "tnt_gym.model.pomdp",
}
loaded_from: WeakKeyDictionary[StateModel, str] = WeakKeyDictionary()
"""The file that `load` read each model from."""


def load(path: str | PathLike[str]) -> Any:
    """Return the learner or `POMDP` that `save` wrote to `path`. A damaged or foreign file raises `ValueError`."""
    model = _build(read_archive(path), fspath(path))
    loaded_from[model] = abspath(path)
    return model


def from_bytes(data: bytes) -> Any:
    """Return the model whose `to_bytes` gave `data`, in this release or an earlier one."""
    return _build(read_from(BytesIO(data), "the embedded model"), "the embedded model")


def _build(archive: Archive, name: str) -> StateModel:
    kind, meta, arrays = archive
    if kind not in _HOMES:
        raise ValueError(f"{name} holds a {kind!r}, which is none of the models {', '.join(_HOMES)}")
    home: type[StateModel] = getattr(import_module(_HOMES[kind]), kind)
    try:
        observation_space, action_space = map(build_space, meta["spaces"])
        model = home._restore(observation_space, action_space, dict(meta["settings"]), arrays)
        if "legend" in meta:
            vars(model)["legend"] = Legend.from_json(meta["legend"])  # a POMDP is frozen
        return model
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"{name} does not hold a valid {kind}: {cause}") from error
