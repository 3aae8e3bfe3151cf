"""The container of every saved file: one versioned .npz, without pickle, written atomically."""

import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from io import BytesIO
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from tnt_gym.storage.files import atomic_write
from tnt_gym.storage.migrations import MIGRATIONS

FORMAT = 3

_MAGIC = "tnt-gym"
_HEADER = "header"
_MAX_AXIS = 2**31


class Archive(NamedTuple):
    """The content of a file."""

    kind: str
    meta: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def write_archive(path: str | os.PathLike[str], kind: str, meta: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write `meta`, which JSON must be able to hold, and named arrays to exactly `path`. Equal input, equal bytes."""
    with atomic_write(path) as file:
        _write(file, kind, meta, arrays, FORMAT)


def archive_bytes(kind: str, meta: dict[str, Any], arrays: Mapping[str, Any], version: int = FORMAT) -> bytes:
    """Return what `write_archive` would write."""
    _write(file := BytesIO(), kind, meta, arrays, version)
    return file.getvalue()


def _write(file: BinaryIO, kind: str, meta: dict[str, Any], arrays: Mapping[str, Any], version: int) -> None:
    if _HEADER in arrays:
        raise ValueError(f"the array name {_HEADER!r} is reserved")
    header = json.dumps({"magic": _MAGIC, "format": version, "kind": kind, "meta": meta}, default=np.generic.item)
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in {_HEADER: np.frombuffer(header.encode(), np.uint8), **arrays}.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)


def read_archive(path: str | os.PathLike[str]) -> Archive:
    """Return the content of a file, in the present format. It allocates no more than the file's size warrants."""
    with open(path, "rb") as file:
        return read_from(file, os.fspath(path))


def read_from(file: BinaryIO, name: str) -> Archive:
    """As `read_archive`, from an open file that errors call `name`."""
    try:
        size = file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if _HEADER not in members:
                raise ValueError("it has no header")
            if any(member.compress_type != zipfile.ZIP_STORED for member in members.values()):
                raise ValueError("it is compressed")
            if sum(max(member.file_size, member.compress_size) for member in members.values()) > size:
                raise ValueError("it claims more data than it holds")
            written_in, kind, meta = _parse_header(_parse_array(archive.read(members.pop(_HEADER))))
            arrays = {key: _parse_array(archive.read(member)) for key, member in members.items()}
        for version in range(written_in, FORMAT):
            meta, arrays = MIGRATIONS[version](kind, meta, arrays)
        return Archive(kind, meta, arrays)
    except Exception as error:  # zipfile, json and NumPy's header parser fail in a dozen ways on damaged bytes
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged, or not a file that this tnt-gym can open: {cause}") from error


def part_of(arrays: Mapping[str, NDArray[Any]], part: str) -> dict[str, NDArray[Any]]:
    """Return the arrays whose names begin with `part/`, by the rest of their names."""
    return {name.removeprefix(f"{part}/"): array for name, array in arrays.items() if name.startswith(f"{part}/")}


def _parse_header(array: NDArray[Any]) -> tuple[int, str, dict[str, Any]]:
    header = json.loads(array.tobytes())
    if not isinstance(header, dict) or header.get("magic") != _MAGIC:
        raise ValueError("its header is another program's")
    if type(header.get("format")) is not int or not 1 <= header["format"] <= FORMAT:
        raise ValueError(f"it has format {header.get('format')!r}, and this release reads 1 to {FORMAT}")
    if not isinstance(header.get("kind"), str) or not isinstance(header.get("meta"), dict):
        raise ValueError("its header is incomplete")
    return header["format"], header["kind"], header["meta"]


def _parse_array(data: bytes) -> NDArray[Any]:
    stream = BytesIO(data)
    if npy.read_magic(stream) != (1, 0):
        raise ValueError("an array is not in version 1.0 of the .npy format")
    shape, fortran_order, dtype = npy.read_array_header_1_0(stream)
    if dtype.kind not in "biuf":
        raise ValueError(f"an array holds {dtype}, not numbers")
    if not all(0 <= axis < _MAX_AXIS for axis in shape) or prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError(f"an array claims the shape {shape}, which its data do not fill")
    array = np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran_order else "C")
    return array.astype(dtype.newbyteorder("="), order="C")


def take(
    arrays: Mapping[str, NDArray[Any]],
    name: str,
    dtype: DTypeLike,
    shape: Sequence[int | None],
    low: float | None = None,
    high: float | None = None,
) -> NDArray[Any]:
    """Return a saved array that has this type and shape (None for any length), and is finite and in [low, high]."""
    if name not in arrays:
        raise ValueError(f"the saved array {name!r} is missing")
    array = arrays[name]
    if array.dtype != dtype:
        raise ValueError(f"the saved array {name!r} has type {array.dtype}, not {np.dtype(dtype)}")
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        raise ValueError(f"the saved array {name!r} has shape {array.shape}, not {tuple(shape)}")
    if array.size:
        least, most = array.min().item(), array.max().item()
        if not -np.inf < least <= most < np.inf:
            raise ValueError(f"the saved array {name!r} holds NaN or an infinite value")
        if (low is not None and least < low) or (high is not None and most > high):
            raise ValueError(f"the saved array {name!r} spans {least} to {most}, out of the range {low} to {high}")
    return array
