"""The `.pomdp` files of `--files DIR`."""

from pathlib import Path

from tnt_gym.model.pomdp import POMDP


def read_models(folder: Path) -> dict[Path, POMDP]:
    """Return the models in a folder, the smallest first."""
    models = {path: POMDP.read(path) for path in sorted(folder.iterdir()) if path.suffix.lower() == ".pomdp"}
    if not models:
        raise ValueError(f"{folder} holds no .pomdp files")
    if endless := [path.stem for path, model in models.items() if model.discount in (None, 1.0)]:
        raise ValueError(f"each file needs a discount below 1, and these have none: {', '.join(endless)}")
    return dict(sorted(models.items(), key=lambda entry: entry[1].n_states))
