"""Write a file so that no failure leaves a part of it."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a binary file that replaces `path` only once it is whole and on disk. Missing folders are made."""
    with _draft_of(path) as (draft, target):
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def check_writable(*paths: str | os.PathLike[str]) -> None:
    """Raise now what `atomic_write` would raise for these paths later. Missing folders are made."""
    for path in paths:
        with _draft_of(path) as (draft, _):
            draft.touch(exist_ok=False)


@contextmanager
def _draft_of(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """Give a temporary name beside the file that `path` leads to, and that file. Errors name `path` and no other."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{target.name[:40]}.{secrets.token_hex(6)}.tmp"
    try:
        with suppress(FileNotFoundError):
            target.stat()  # a file in the place of a folder gets a clearer error here than from `mkdir`
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            if not target.is_file():
                raise ValueError(f"cannot write to {path}: it is not a regular file")
            # A rename heeds no permission of the file that it replaces, and root has access to every file.
            if not (target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
                raise PermissionError(errno.EACCES, "The file is read-only")
        yield draft, target
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
