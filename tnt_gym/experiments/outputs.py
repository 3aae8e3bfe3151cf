"""Names for what a command writes, so that no earlier result is lost: map.npz, then map-2.npz, map-3.npz."""

import os
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from tnt_gym.storage.files import check_writable


def numbered(*paths: Path) -> Iterator[tuple[Path, ...]]:
    """Yield the names of files that belong together: as given, and then with 2, 3 and so on."""
    yield paths
    for number in count(2):
        yield tuple(path.with_stem(f"{path.stem}-{number}") for path in paths)


def are_free(paths: tuple[Path, ...]) -> bool:
    """Return whether nothing has any of these names."""
    return not any(map(os.path.lexists, paths))


def check_outputs(*paths: Path, force: bool) -> None:
    """Raise, before the work starts, if `save_output` could not write these files."""
    check_writable(*(paths if force else next(filter(are_free, numbered(*paths)))))


def save_output(write: Callable[[Path], None], path: Path, *companions: Path, force: bool) -> Path:
    """Have `write` make a file, and return its name: `path` if `force`, and otherwise the next free one.

    A number that one of the `companions` has taken is not free. An earlier file with the same bytes serves instead.
    """
    if force:
        write(path)
        return path
    taken = []
    for names in numbered(path, *companions):
        if are_free(names) and _claim(names[0]):
            break
        taken.append(names[0])
    new = names[0]
    try:
        write(new)
    except BaseException:
        new.unlink()
        raise
    for old in taken:
        if _same_bytes(old, new):
            new.unlink()
            return old
    return new


def _claim(path: Path) -> bool:
    """Make an empty file, unless a command that runs beside this one has just taken the name."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _same_bytes(old: Path, new: Path) -> bool:
    comparable = old.is_file() and os.access(old, os.R_OK) and old.stat().st_size == new.stat().st_size
    return comparable and old.read_bytes() == new.read_bytes()
