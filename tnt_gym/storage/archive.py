"""The container of every saved file: one versioned .npz, without pickle, written atomically."""

import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from io import BytesIO
from math import prod
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from tnt_gym.storage.files import atomic_write

FORMAT = 1

_MAGIC = "tnt-gym"
_HEADER = "header"
_MAX_AXIS = 2**31


def write_archive(path: str | os.PathLike[str], kind: str, meta: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write `meta`, which JSON must be able to hold, and named arrays to exactly `path`. Equal input, equal bytes."""
    if _HEADER in arrays:
        raise ValueError(f"the array name {_HEADER!r} is reserved")
    header = json.dumps({"magic": _MAGIC, "format": FORMAT, "kind": kind, "meta": meta}, default=np.generic.item)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in {_HEADER: np.frombuffer(header.encode(), np.uint8), **arrays}.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)


def read_archive(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the kind, meta and arrays of a file. It allocates no more than the file's size warrants."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
                if _HEADER not in members:
                    raise ValueError("it has no header")
                if any(member.compress_type != zipfile.ZIP_STORED for member in members.values()):
                    raise ValueError("it is compressed")
                claimed = sum(max(member.file_size, member.compress_size) for member in members.values())
                if claimed > os.fstat(file.fileno()).st_size:
                    raise ValueError("it claims more data than it holds")
                kind, meta = _parse_header(_parse_array(archive.read(members.pop(_HEADER))))
                return kind, meta, {name: _parse_array(archive.read(member)) for name, member in members.items()}
        except Exception as error:  # zipfile, json and NumPy's header parser fail in a dozen ways on damaged bytes
            raise ValueError(f"{path} is damaged, or not a file that this tnt-gym can open: {error}") from error


def _parse_header(array: NDArray[Any]) -> tuple[str, dict[str, Any]]:
    header = json.loads(array.tobytes())
    if not isinstance(header, dict) or header.get("magic") != _MAGIC:
        raise ValueError("its header is another program's")
    if header.get("format") != FORMAT:
        raise ValueError(f"it has format {header.get('format')!r}, and this release reads format {FORMAT}")
    if not isinstance(header.get("kind"), str) or not isinstance(header.get("meta"), dict):
        raise ValueError("its header is incomplete")
    return header["kind"], header["meta"]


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
