"""Vector arithmetic for kernels, on contiguous rows of `LANES` single floats and on square blocks of such rows.

Numba unrolls loops this short into scalar code, which takes many times as long.
"""

from typing import Any

from llvmlite import ir
from numba import extending, void

LANES = 32
_ROW = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # its type hints count the first parameter, which callers leave out


def _rows(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return the address of the first row of each argument."""
    arrays = (
        context.make_array(kind)(context, builder, value) for kind, value in zip(signature.args, values, strict=True)
    )
    return [builder.bitcast(array.data, _ROW.as_pointer()) for array in arrays]


def _add_scaled(builder: Any, total: Any, weights: Any, lane: int, row: Any) -> Any:
    """Return total + weights[lane] * row."""
    weight = builder.shuffle_vector(weights, weights, ir.VectorType(_INDEX, LANES)([lane] * LANES))
    return builder.fadd(total, builder.fmul(weight, row, flags=["contract"]), flags=["contract"])


@intrinsic
def add_product(_: Any, total: Any, weights: Any, block: Any) -> Any:
    """total += weights @ block"""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        total, weights, block = _rows(context, builder, signature, values)
        summed, weights = builder.load(total, align=4), builder.load(weights, align=4)
        for lane in range(LANES):
            summed = _add_scaled(
                builder, summed, weights, lane, builder.load(builder.gep(block, [_INDEX(lane)]), align=4)
            )
        builder.store(summed, total, align=4)

    return void(total, weights, block), build


@intrinsic
def add_outer(_: Any, block: Any, weights: Any, row: Any) -> Any:
    """block += outer(weights, row)"""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        block, weights, row = _rows(context, builder, signature, values)
        weights, row = builder.load(weights, align=4), builder.load(row, align=4)
        for lane in range(LANES):
            total = builder.gep(block, [_INDEX(lane)])
            builder.store(_add_scaled(builder, builder.load(total, align=4), weights, lane, row), total, align=4)

    return void(block, weights, row), build
