"""Structs, constants and subroutines, as Python and compiled code see them."""

import copy
import dataclasses
import gc
import pickle

import numpy as np
import pytest
from numba import TypingError
from numpy.testing import assert_array_equal

from tnt_gym._compiled.constants import constants
from tnt_gym._compiled.kernels import COMPACT, IN_PLACE, kernel
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline, subroutine

PAIR = np.dtype([("count", "i4"), ("weight", "f8")], align=True)


@struct
class Inner(Struct):
    flag: bool
    bits: np.uint64
    pairs: np.ndarray = array(PAIR)


@struct
class Outer(Struct):
    done: bool
    calls: int
    total: float
    inner: Inner
    table: np.ndarray = array(np.float32, 2)


@constants
class Rates:
    factor: float = 2.5
    count: int = 3


RATES, OTHER_RATES = Rates(), Rates(factor=10.0)


@inline
def last_row(outer):
    return outer.table[len(outer.table) - 1]


@subroutine
def sum_of(values):
    total = 0.0
    for n in range(len(values)):
        total += values[n]
    return total


@subroutine
def update_inside(outer):
    outer.calls += 1
    outer.total = RATES.factor * sum_of(last_row(outer)) + OTHER_RATES.factor
    outer.done, outer.inner.flag = True, not outer.inner.flag
    outer.inner.bits += np.uint64(1)
    for n in range(len(outer.inner.pairs)):
        outer.inner.pairs[n].count += RATES.count
    last_row(outer)[0] = -1.0


@kernel(**IN_PLACE)
def update(outer):
    update_inside(outer)


@kernel(**COMPACT)
def update_compactly(outer):
    update_inside(outer)


def example():
    inner = Inner(bits=2**63 + 5, pairs=np.zeros(2, PAIR))
    return Outer(calls=4, inner=inner, table=np.arange(6, dtype=np.float32).reshape(2, 3))


@pytest.mark.parametrize("compiled", [update, update_compactly], ids=["usual", "compact"])
def test_both_sides_read_and_write_the_same_fields(compiled):
    compiled(outer := example())
    assert (outer.done, outer.calls, outer.total, outer.inner.flag, outer.inner.bits) == (True, 5, 40, True, 2**63 + 6)
    assert_array_equal(outer.inner.pairs["count"], [3, 3])
    assert_array_equal(outer.table, [[0, 1, 2], [-1, 4, 5]])


def test_a_kernel_sees_what_python_replaced_and_the_struct_keeps_it_alive():
    update(outer := example())
    outer.table, outer.inner = np.ones((5, 40), np.float32)[3:], Inner()
    gc.collect()
    litter = [np.zeros((5, 40), np.float32) for _ in range(20)]
    update(outer)
    assert outer.total == 110 and outer.inner.bits == 1 and not np.any(litter)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda outer: pickle.loads(pickle.dumps(outer))])
def test_a_copy_has_its_own_memory(clone):
    update(twin := clone(outer := example()))
    assert (twin.calls, twin.total, twin.inner.bits) == (5, 40, 2**63 + 6)
    assert outer.calls == 4 and outer.table[1, 0] == 3 and not outer.inner.pairs["count"].any()


@pytest.mark.parametrize(
    "values",
    [
        {"table": np.zeros((2, 2))},
        {"table": np.zeros(2, np.float32)},
        {"table": np.zeros((2, 4), np.float32)[:, ::2]},
        {"inner": example()},
        {"tabel": np.zeros((2, 2), np.float32)},
    ],
)
def test_a_value_that_a_kernel_would_misread_is_refused(values):
    with pytest.raises(TypeError, match=next(iter(values))):
        Outer(**{"inner": Inner(), **values})


def test_fields_start_empty_but_a_nested_struct_must_be_given():
    assert Outer(inner=Inner()).table.shape == (0, 0) and Inner().bits == 0
    with pytest.raises(TypeError, match="inner"):
        Outer()


def test_a_kernel_cannot_replace_an_array_or_name_an_unknown_field():
    @kernel(**IN_PLACE)
    def replace(outer):
        outer.table = outer.table

    @kernel(**IN_PLACE)
    def misspell(outer):
        return outer.tabel

    with pytest.raises(TypeError, match="cannot replace table"):
        replace(example())
    with pytest.raises(TypingError, match="tabel"):
        misspell(example())


def test_constants_are_frozen_and_python_can_call_a_subroutine():
    with pytest.raises(dataclasses.FrozenInstanceError):
        RATES.factor = 1.0
    assert sum_of([1.0, 2.0]) == 3
