"""Results on disk: one JSON file with the settings and package versions that produced them."""

import json
import math
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from importlib.metadata import PackageNotFoundError, version
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from tnt_gym.storage.files import atomic_write

PACKAGES = (
    "tnt-gym",
    "gymnasium",
    "numpy",
    "numba",
    "scipy",
    "torch",
    "stable-baselines3",
    "sb3-contrib",
    "popgym",
    "minigrid",
)


def save_results(path: str | PathLike[str], settings: Any, results: Any) -> None:
    """Write `settings`, `results` (both as `plain` gives them) and `versions()`, atomically."""
    text = json.dumps({"settings": plain(settings), "versions": versions(), "results": plain(results)}, indent=1)
    with atomic_write(path) as file:
        file.write(f"{text}\n".encode())


def load_results(path: str | PathLike[str]) -> dict[str, Any]:
    """Return what `save_results` wrote, under the keys "settings", "versions" and "results"."""
    try:
        saved = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not a results file: {error}") from error
    if not isinstance(saved, dict) or saved.keys() != {"settings", "versions", "results"}:
        raise ValueError(f"{path} is not a results file: it must hold settings, versions and results")
    return saved


def versions() -> dict[str, str]:
    """Return the version of Python and of each installed package that results depend on."""
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def plain(value: Any) -> Any:
    """Return `value` in JSON's types: dataclasses as dicts, arrays and tuples as lists, NaN and infinity as None."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, PathLike):
        return fspath(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
