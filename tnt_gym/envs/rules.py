"""The rules of the grid worlds, each written once, and their loops over copies and over time.

Callers draw the random numbers and check the actions.
"""

from typing import Any

from numba import complex128, float32, float64, int32, int64

from tnt_gym._compiled.kernels import EACH_STEP, IN_PLACE, entry_point, kernel
from tnt_gym.arrays import BoolArray, FloatArray, IntArray

MARGIN = 1000.0
"""The error of a position is clipped to this many cells."""
_BRIEF: dict[str, Any] = {**EACH_STEP, "inline": "always"}
"""For a rule that one env calls at each step: counting references and releasing the GIL would double its cost."""


@kernel(**_BRIEF)
def move(neighbours: IntArray, slip: float, cell: int, action: int, u: float) -> int:
    """Return the next cell. `u` is uniform on [0, 1); below `slip` it picks one of the other three actions."""
    turn = (u < slip) + (3 * u < 2 * slip) + (3 * u < slip)
    return neighbours[cell, (action + turn) & 3]


@kernel(inline="always")
def start(starts: IntArray, u: float) -> int:
    """Return the first cell of an episode."""
    return starts[int(u * len(starts))]


@kernel(**_BRIEF)
def sense_position(centres: FloatArray, noise: float, cell: int, z: complex, out: FloatArray) -> None:
    """Write centre + noise · z to `out`. The two parts of `z` are standard normal."""
    out[0] = centres[cell, 0] + min(max(noise * z.real, -MARGIN), MARGIN)
    out[1] = centres[cell, 1] + min(max(noise * z.imag, -MARGIN), MARGIN)


compiled_move = entry_point(move, int32[:, ::1], float64, int64, int64, float64)
compiled_sense_position = entry_point(sense_position, float32[:, ::1], float64, int64, complex128, float32[::1])


@kernel
def sense_symbol(symbol: int, n_symbols: int, noise: float, u: float) -> int:
    """Return the symbol, or with probability `noise` any symbol."""
    return min(int(u / noise * n_symbols), n_symbols - 1) if u < noise else symbol


@kernel(**IN_PLACE)
def sense_positions(centres: FloatArray, noise: float, cells: IntArray, z: FloatArray, out: FloatArray) -> None:
    for i in range(len(cells)):
        sense_position(centres, noise, cells[i], z[i], out[i])


@kernel
def sense_symbols(
    symbols: IntArray, n_symbols: int, noise: float, cells: IntArray, u: FloatArray, out: IntArray
) -> None:
    for i in range(len(cells)):
        out[i] = sense_symbol(symbols[cells[i]], n_symbols, noise, u[i])


Tables = tuple[IntArray, IntArray, BoolArray, float, int]
"""Neighbours, start cells, goal flags, the chance of a slip, and the step limit."""


@kernel
def step_copies(tables: Tables, state: IntArray, actions: IntArray, u: FloatArray, ends: BoolArray) -> bool:
    """Advance each copy, or restart it if its episode has ended. Return false, changing nothing, for a bad action.

    `state` holds the cells and the step counts; `ends` receives the terminations and the truncations.
    """
    neighbours, starts, goals, slip, max_steps = tables
    all_bits = 0
    for i in range(len(actions)):
        all_bits |= actions[i]
    if all_bits & ~3:
        return False
    for i in range(len(actions)):
        cell, steps = state[0, i], state[1, i]
        if goals[cell] or steps >= max_steps:
            cell, steps = start(starts, u[i]), 0
        else:
            cell, steps = move(neighbours, slip, cell, actions[i], u[i]), steps + 1
        state[0, i], state[1, i] = cell, steps
        ends[0, i], ends[1, i] = goals[cell], steps >= max_steps
    return True


@kernel(**IN_PLACE)
def roll_out(tables: Tables, actions: IntArray, u: FloatArray, cells: IntArray, episode_starts: BoolArray) -> None:
    """Fill in the cells that `actions` lead to, starting anew whenever an episode ends."""
    neighbours, starts, goals, slip, max_steps = tables
    cell, steps = 0, max_steps
    for t in range(len(cells)):
        if goals[cell] or steps >= max_steps:
            cell, steps = start(starts, u[t]), 0
        else:
            cell, steps = move(neighbours, slip, cell, actions[t - 1], u[t]), steps + 1
        cells[t], episode_starts[t] = cell, steps == 0
