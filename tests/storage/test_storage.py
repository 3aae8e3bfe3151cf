import errno
import io
import json
import multiprocessing
import os
import signal
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal
from space_strategies import nested_spaces

from tnt_gym import load
from tnt_gym.storage.archive import read_archive, take, write_archive
from tnt_gym.storage.files import atomic_write, check_writable
from tnt_gym.storage.spaces import build_space, describe_space

ARRAYS = {
    "file": np.arange(6, dtype=np.int32).reshape(2, 3).T,
    "scalar": np.float64(2.5),
    "empty": np.zeros((0, 4), np.float32),
    "flags": np.array([True, False]),
}


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "map", "Kind", {"rate": np.float32(0.5), "big": 2**100}, ARRAYS)
    return tmp_path / "map"


def test_an_archive_round_trips_at_exactly_its_path_and_numpy_opens_it(path):
    kind, meta, arrays = read_archive(path)
    assert (kind, meta, os.listdir(path.parent)) == ("Kind", {"rate": 0.5, "big": 2**100}, ["map"])
    with np.load(path, allow_pickle=False) as plain:
        assert json.loads(plain["header"].tobytes())["format"] == 3
        for name, array in ARRAYS.items():
            assert_array_equal(arrays[name], array, strict=True)
            assert_array_equal(plain[name], array, strict=True)
            assert arrays[name].flags.writeable and arrays[name].flags.c_contiguous


def test_every_truncation_is_refused(path):
    data = path.read_bytes()
    for length in range(0, len(data), 7):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match="damaged"):
            read_archive(path)


def test_no_flipped_byte_gives_wrong_values(path):
    data, refused = path.read_bytes(), 0
    for position in range(len(data)):
        path.write_bytes(data[:position] + bytes([data[position] ^ 0x41]) + data[position + 1 :])
        try:
            kind, meta, arrays = read_archive(path)
        except ValueError:
            refused += 1
            continue
        assert (kind, meta["rate"]) == ("Kind", 0.5)
        assert all(np.array_equal(array, ARRAYS[name]) for name, array in arrays.items())
    assert refused > len(data) / 2


def header(**changes):
    fields = {"magic": "tnt-gym", "format": 2, "kind": "Kind", "meta": {}} | changes
    return np.frombuffer(json.dumps(fields).encode(), np.uint8)


@pytest.mark.parametrize(
    ("save", "members", "cause"),
    [
        (np.savez, {"weights": np.zeros(3)}, "no header"),
        (np.savez, {"header": header(magic="other")}, "another program"),
        (np.savez, {"header": header(format=4)}, "format 4"),
        (np.savez, {"header": header(meta=[])}, "incomplete"),
        (np.savez, {"header": header(), "pickled": np.array([{}])}, "not numbers"),
        (np.savez_compressed, {"header": header(), "zeros": np.zeros(10**5)}, "compressed"),
        (np.savez, {"header": header(kind="ActorCritic")}, "none of the models"),
        (np.savez, {"header": header(kind="SOM")}, "valid SOM"),
        (np.savez, {"header": header(kind="SOM", meta={"spaces": [1, 2], "settings": {}})}, "space is not valid"),
    ],
)
def test_foreign_files_are_refused_with_the_cause(tmp_path, save, members, cause):
    save(tmp_path / "map.npz", **members)
    with pytest.raises(ValueError, match=cause):
        load(tmp_path / "map.npz")


@pytest.mark.parametrize("shape", [(10**9,), (10**6, 10**6), (0, 10**15), (-1,)])
def test_an_absurd_shape_is_refused_without_allocating_it(path, shape):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("huge.npy", claim.getvalue())
    tracemalloc.start()
    with pytest.raises(ValueError, match="claims the shape"):
        read_archive(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def die_while_saving(path):
    class Fatal:
        def __array__(self, dtype=None, copy=None):
            os.kill(os.getpid(), signal.SIGKILL)

    write_archive(path, "Newer", {}, {"first": np.zeros(10**5), "second": Fatal()})


def test_a_process_killed_during_a_save_leaves_the_old_file_whole(path):
    before = path.read_bytes()
    child = multiprocessing.get_context("fork").Process(target=die_while_saving, args=(path,))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL and path.read_bytes() == before


def test_a_failed_write_leaves_the_old_file_and_no_litter(path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="Object arrays"):
        write_archive(path, "Kind", {}, {"pickled": np.array([{}])})
    assert path.read_bytes() == before and os.listdir(path.parent) == ["map"]


def test_a_read_only_file_is_not_replaced(path):
    before = path.read_bytes()
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write_archive(path, "Newer", {}, {})
    assert path.read_bytes() == before and os.listdir(path.parent) == ["map"]


@pytest.mark.parametrize("name", ["map/file", "map/folder/file", "loop", "x" * 300], ids=lambda name: name[:20])
@pytest.mark.parametrize("write", [check_writable, lambda path: write_archive(path, "Kind", {}, {})])
def test_an_error_names_the_path_as_given(path, monkeypatch, name, write):
    monkeypatch.chdir(path.parent)
    os.symlink("loop", "loop")
    with pytest.raises(OSError) as caught:
        write(name)
    assert str(caught.value).endswith(f": {name!r}") and sorted(os.listdir()) == ["loop", "map"]


def test_a_full_disk_is_reported_with_the_path(path):
    with pytest.raises(OSError) as caught, atomic_write(path):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(path))


def test_a_write_follows_links_keeps_permissions_and_makes_folders(path):
    path.chmod(0o600)
    link, nested = path.with_name("link"), path.with_name("new") / "folder" / "file"
    link.symlink_to(path)
    for target in (link, nested):
        with atomic_write(target) as file:
            file.write(b"new")
    assert link.is_symlink() and path.read_bytes() == nested.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(ValueError, match="not a regular file"), atomic_write(nested.parent):
        pass


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (None, "missing"),
        (np.zeros((5, 2), np.float32), "type"),
        (np.zeros((5, 3)), "shape"),
        (np.zeros(2), "shape"),
        (np.array([[0, np.nan]]), "NaN"),
        (np.array([[0, -np.inf]]), "infinite"),
        (np.array([[0, -0.1]]), "range"),
        (np.array([[0, 1.1]]), "range"),
    ],
)
def test_take_checks_an_array(array, cause):
    good = np.array([[0.0, 1.0]])
    assert take({"x": good}, "x", np.float64, (None, 2), 0, 1) is good
    with pytest.raises(ValueError, match=cause):
        take({} if array is None else {"x": array}, "x", np.float64, (None, 2), 0, 1)


@settings(max_examples=100)
@given(nested_spaces())
def test_a_space_survives_strict_json(space):
    rebuilt = build_space(json.loads(json.dumps(describe_space(space), allow_nan=False)))
    assert rebuilt == space and repr(rebuilt) == repr(space)


BOX = {"type": "Box", "shape": [2], "dtype": "float32", "low": [0], "high": [1]}


@pytest.mark.parametrize(
    "description",
    [
        None,
        {"type": "Sphere"},
        {"type": "Discrete", "n": -1, "start": 0, "dtype": "int64"},
        {"type": "Discrete", "n": 10**30, "start": 0, "dtype": "int64"},
        {"type": "MultiBinary", "n": 10**12},
        BOX | {"shape": [10**6, 10**6]},
        BOX | {"shape": [-(10**6), -(10**6)]},
        BOX | {"dtype": "(100000,1000)f8"},
        BOX | {"low": [0, 0, 0]},
        BOX | {"low": [2]},
        {"type": "Tuple", "spaces": [BOX | {"shape": [2**22]}] * 1000},
    ],
)
def test_a_wrong_or_absurd_space_is_refused(description):
    with pytest.raises(ValueError, match="saved space"):
        build_space(description)
