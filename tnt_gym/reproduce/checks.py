"""What an experiment with baselines checks before it starts."""

from importlib.util import find_spec
from pathlib import Path


def check_baselines() -> None:
    if not (find_spec("stable_baselines3") and find_spec("sb3_contrib")):
        raise ValueError('the baselines need the sb3 extra: run pip install ".[sb3]" in a clone of tnt-gym')


def check_saved(path: Path, what: str) -> None:
    if not path.exists():
        raise ValueError(f"there are no saved {what} to keep: {path} does not exist")
