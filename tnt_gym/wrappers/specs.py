"""How a wrapper's map is recorded in an env's spec, and found again by `gym.make(spec)`."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from hashlib import sha256
from typing import Any, Self

import numpy as np

from tnt_gym.learners.base import Learner
from tnt_gym.learners.loading import load


class MapRecord(dict[str, Any]):
    """The `path` of a map's file and the map's `fingerprint`, or two Nones. JSON keeps those, and not the `model`."""

    model: Learner | None = None

    def __deepcopy__(self, memo: Any) -> Self:  # every outer wrapper copies the spec
        return self


def record_map(model: Learner, path: str | None, earlier: str | None) -> MapRecord:
    """Record the map as it is now, or as it was when it had the fingerprint `earlier`."""
    record = MapRecord(path=path, fingerprint=path and (earlier or fingerprint(model)))
    record.model = model
    return record


def recorded_map(record: Mapping[str, Any]) -> Learner:
    """Return the map from its file if that holds it, or else a copy of the recorded object."""
    model = getattr(record, "model", None)
    if model is not None:
        with suppress(OSError, ValueError):
            return _load_unchanged(record)
        return deepcopy(model)
    return _load_unchanged(record)


def _load_unchanged(record: Mapping[str, Any]) -> Learner:
    remedy = (
        "Save a map and give the wrapper its path before the spec is stored. "
        'To choose a map now, set "model" to its path in the kwargs of this wrapper in spec.additional_wrappers'
    )
    if (path := record.get("path")) is None:
        raise ValueError(f"this spec's map came from no file, so the spec does not hold it. {remedy}")
    if fingerprint(model := load(path)) != record.get("fingerprint"):
        raise ValueError(f"{path} does not hold this spec's map: one of them changed after it was loaded. {remedy}")
    return model


def fingerprint(model: Learner) -> str:
    """Return a digest that changes as the map learns, and not with its capacity."""
    nodes, steps = model.nodes, getattr(model, "steps_learned", 0)
    ids, rows = np.append(nodes, steps).astype("<i8"), model._prototype_rows()[nodes].astype("<f8")
    return sha256(ids.tobytes() + rows.tobytes()).hexdigest()[:16]
