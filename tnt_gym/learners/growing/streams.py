"""What the filter remembers of each stream, and how that reaches a kernel together with the model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import extending, typeof, types

from tnt_gym._compiled.kernels import FROM_PYTHON, kernel
from tnt_gym.arrays import IntArray
from tnt_gym.learners.growing.belief import SHARE
from tnt_gym.learners.growing.network import Network, Scratch, empty_network, scratch_for
from tnt_gym.learners.growing.tape import Tape, empty_tape

WIDTH = 128
"""The most nodes that a belief holds."""
STREAM = np.dtype(
    [
        ("size", "i8"),  # of its belief
        ("time", "i8"),  # of its last step on the tape, or -1
        ("bmu", "i8"),
        ("confidence", "f8"),
        ("surprise", "f8"),
        ("doubt", "f8"),
        ("spread", "f8"),  # the mean squared residual per axis; 1 at the model's noise
        ("n_residuals", "f8"),
        ("precision", "f8"),
    ]
)


class Streams(NamedTuple):
    """A STREAM and a belief for each stream."""

    states: Any
    beliefs: Any


def new_streams(n_streams: int) -> Streams:
    """Return streams that have seen nothing."""
    states = np.zeros(n_streams, STREAM)
    states["time"], states["precision"] = -1, 1.0
    return Streams(states, np.zeros((n_streams, WIDTH), SHARE))


class Bundle:
    """All that a step needs behind one argument, since numba charges for each array that crosses into a kernel.

    `packed` says where the arrays lie and does not own them, so hold the bundle for as long as a kernel uses it.
    """

    def __init__(self, net: Network, tape: Tape, scratch: Scratch, streams: Streams) -> None:
        self._parts = net, tape, scratch, streams
        self.packed = np.empty(_PACKED_WORDS, np.int64)
        _pack(self._parts, self.packed)


intrinsic: Callable[..., Any] = extending.intrinsic  # its own annotations do not describe a call from a kernel
_PACKED_WORDS = 512
_PARTS = typeof((empty_network(1, 1, 1), empty_tape(1), scratch_for(empty_network(1, 1, 1)), new_streams(1)))


def _place_of_parts(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    layout = context.get_value_type(_PARTS)
    assert context.get_abi_sizeof(layout) <= 8 * _PACKED_WORDS
    return builder.bitcast(
        context.make_array(signature.args[0])(context, builder, arguments[0]).data, layout.as_pointer()
    )


@intrinsic
def _store(_: Any, packed: Any, parts: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], _place_of_parts(context, builder, signature, arguments))

    return types.void(packed, _PARTS), emit


@intrinsic
def unpack(_: Any, packed: Any) -> Any:
    """In a kernel that keeps no reference counts, return the net, tape, scratch and streams of `Bundle.packed`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        assert not context.enable_nrt
        return builder.load(_place_of_parts(context, builder, signature, arguments))

    return _PARTS(packed), emit


@kernel(**FROM_PYTHON)
def _pack(parts: Any, packed: IntArray) -> None:
    _store(packed, parts)
