"""The alpha vectors that are searched. V(belief) is the highest of their means."""

from typing import Any, Self

import numpy as np

from tnt_gym._compiled.kernels import FAST
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.arrays import FloatArray, IntArray, int64


@struct
class Vectors(Struct):
    count: int
    values: FloatArray = array(np.float32, 2)
    """(states, at least `count`), so that a sparse belief meets all vectors in a few contiguous rows."""
    plans: IntArray = array(np.int64)
    """The plan of each."""

    @classmethod
    def of(cls, values: FloatArray, plans: IntArray, room: int = 0) -> Self:
        """Copy values (states, vectors), with room for at least so many vectors."""
        count, room = len(plans), max(room, len(plans))
        room = room if room < 16 else (room + 15) & -16 | 16  # keeps the rows off one cache set
        vectors = cls(count=count, values=np.zeros((len(values), room), np.float32), plans=np.zeros(room, np.int64))
        vectors.values[:, :count], vectors.plans[:count] = values, plans
        return vectors


@inline
def _rank(bits: np.int32) -> np.int32:
    """Return a whole number that orders as the float with these bits does. A maximum of those vectorises."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@subroutine(fastmath=FAST)
def best_vector(vectors: Vectors, belief: Any, scores: FloatArray) -> int:
    """Return argmax Σₛ belief(s) · α(s). `scores` is working memory, with a place for each vector."""
    values, count, size = vectors.values, vectors.count, len(belief)
    for n in range(count):
        scores[n] = 0.0
    for k in range(0, size - 3, 4):  # four at a time spares most loads and stores of `scores`
        a, b, c, d = belief[k], belief[k + 1], belief[k + 2], belief[k + 3]
        w, x, y, z = np.float32(a.weight), np.float32(b.weight), np.float32(c.weight), np.float32(d.weight)
        p, q, r, s = np.uint64(a.slot), np.uint64(b.slot), np.uint64(c.slot), np.uint64(d.slot)
        for n in range(count):
            scores[n] += w * values[p, n] + x * values[q, n] + y * values[r, n] + z * values[s, n]
    for k in range(size & ~3, size):
        w, p = np.float32(belief[k].weight), np.uint64(belief[k].slot)
        for n in range(count):
            scores[n] += w * values[p, n]
    bits, highest, first = scores.view(np.int32), np.int32(-(2**31)), np.int32(count)
    for n in range(count):
        highest = max(highest, _rank(bits[n]))
    for n in range(count):
        first = min(first, np.int32(n) if _rank(bits[n]) == highest else np.int32(count))
    return int64(first)
