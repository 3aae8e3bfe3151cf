"""The container of every saved file: one versioned .npz, without pickle, written atomically."""

import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from gymnasium import Space, spaces
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from tnt_gym.encoding.observations import MAX_SIZE

FORMAT = 1

_MAGIC = "tnt-gym"
_HEADER = "header"
_MAX_AXIS = 2**31
_MAX_DEPTH = 32


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a binary file that replaces `path` only once it is whole and on disk. Missing folders are made."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write to {path}: it is not a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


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


def describe_space(space: Space[Any]) -> dict[str, Any]:
    """Return a description that JSON can hold. Of a space with no numbers, such as text, only its place is kept."""
    match space:
        case spaces.Box():
            bounds = {"low": _describe_bound(space.low), "high": _describe_bound(space.high)}
            return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
        case spaces.MultiDiscrete():
            alphabets = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", **alphabets, "dtype": str(space.dtype)}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [describe_space(child) for child in space.spaces]}
        case spaces.Dict():
            children = [describe_space(child) for child in space.spaces.values()]
            return {"type": "Dict", "keys": list(space.spaces), "spaces": children}
    return {"type": "Other"}


def _describe_bound(bound: NDArray[Any]) -> list[Any]:
    """List the values, or just one if all are equal. JSON has no infinity, so that is spelled out."""
    flat = bound.ravel()
    values = (flat[:1] if (flat == flat[:1]).all() else flat).tolist()
    return [str(value) if value in (np.inf, -np.inf) else value for value in values]


def build_space(description: Any) -> Space[Any]:
    """Invert `describe_space`. The description comes from a file, so a wrong or absurd one raises `ValueError`."""
    try:
        if (size := _described_size(description, 0)) > MAX_SIZE:
            raise ValueError(f"it has {size:,} values, and the limit is {MAX_SIZE:,}")
        return _build(description)
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"the saved space is not valid: {error!r}") from error


def _described_size(description: Any, depth: int) -> int:
    if depth > _MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    if description["type"] in ("Tuple", "Dict"):
        return sum(_described_size(child, depth + 1) for child in description["spaces"])
    if description["type"] not in ("Box", "MultiBinary"):
        return 1
    shape = description["shape" if description["type"] == "Box" else "n"]
    shape = shape if isinstance(shape, list) else [shape]
    if len(shape) > _MAX_DEPTH or not all(type(axis) is int and axis >= 0 for axis in shape):
        raise ValueError("its shape is impossible")
    return prod(shape)


def _build(description: Any) -> Space[Any]:
    match description:
        case {"type": "Box", "shape": shape, "dtype": dtype, "low": low, "high": high}:
            dtype = _number_type(dtype)
            return spaces.Box(_build_bound(low, shape, dtype), _build_bound(high, shape, dtype), tuple(shape), dtype)
        case {"type": "Discrete", "n": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=_number_type(dtype))
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start, "dtype": dtype}:
            return spaces.MultiDiscrete(nvec, _number_type(dtype), start=start)
        case {"type": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"type": "Tuple", "spaces": children}:
            return spaces.Tuple(map(_build, children))
        case {"type": "Dict", "keys": keys, "spaces": children}:
            keys = [tuple(key) if isinstance(key, list) else key for key in keys]
            return spaces.Dict(list(zip(keys, map(_build, children), strict=True)))
        case {"type": "Other"}:
            return Space()
    raise ValueError(f"a {description['type']!r} space is unknown, or lacks a field")


def _number_type(name: str) -> Any:
    if np.dtype(name).kind not in "biuf":
        raise ValueError(f"{name!r} is no type of number")
    return np.dtype(name).type


def _build_bound(values: list[Any], shape: list[int], dtype: Any) -> NDArray[Any]:
    flat = np.array([float(value) if isinstance(value, str) else value for value in values], dtype)
    return np.full(shape, flat[0], dtype) if flat.shape == (1,) else flat.reshape(shape)
