"""The bounded store of recent steps, each labelled with a node. The network's counts are the counts of these labels.

Steps of all streams share one ring in order of arrival, linked to their neighbours in their own stream. A step that
the ring overwrites stays counted for good.
"""

from typing import Any, NamedTuple

import numpy as np

from tnt_gym._compiled.kernels import INLINE, TIGHT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.base import START
from tnt_gym.learners.growing.emissions import refresh_look
from tnt_gym.learners.growing.network import Network, extended
from tnt_gym.learners.growing.transitions import add_transition

UNLINKED = -3
"""In place of a move: the step before this one is unknown."""
BLOCK = 256
"""New steps are labelled once this many wait."""

STEP = np.dtype(
    [
        ("move", "i4"),  # what led here
        ("slot", "i4"),  # the label, or -1
        ("back", "i4"),  # distance to the stream's previous step, or 0
        ("ahead", "i4"),  # distance to its next step, or 0
        ("reward", "f4"),
        ("ended", "?"),
        ("sweep", "u1"),  # the replay sweep that last labelled it, modulo 256
    ],
    align=True,
)
CLOCK = np.dtype(
    [
        ("now", "i8"),  # steps ever recorded
        ("labelled", "i8"),  # steps before this time have labels
        ("threads", "i8"),  # streams among the steps that wait
        ("cursor", "i8"),  # where replay goes on
        ("sweep", "i8"),
    ]
)


class Tape(NamedTuple):
    """The ring. The step of time t is at `t & (len(steps) - 1)`."""

    clock: Any
    steps: Any
    rows: FloatArray


def empty_tape(width: int) -> Tape:
    """Return a tape of 262,144 steps, or of fewer so that wide rows stay within 32 MB."""
    length = min(2**18, 2**22 >> max(width - 1, 0).bit_length())
    return Tape(np.zeros(1, CLOCK), np.zeros(length, STEP), np.zeros((length, width)))


def can_double(tape: Tape) -> bool:
    """Tell whether twice this tape would stay within 4 million steps and 64 MB of rows."""
    return len(tape.steps) <= 2**21 and tape.rows.size <= 2**22


def doubled(tape: Tape) -> Tape:
    """Return a tape of twice the length. The ring must not have come round yet."""
    return Tape(tape.clock, extended(tape.steps, 2 * len(tape.steps)), extended(tape.rows, 2 * len(tape.steps)))


def n_held(tape: Tape) -> int:
    """Return the number of steps on the tape."""
    return min(int(tape.clock[0]["now"]), len(tape.steps))


@kernel(**INLINE)
def place_of(tape: Tape, time: int) -> np.uint64:
    """Return the place in the ring of a step."""
    return np.uint64(time & (len(tape.steps) - 1))


@kernel(**INLINE)
def step_at(tape: Tape, time: int) -> Any:
    """Return the STEP of a time."""
    return tape.steps[place_of(tape, time)]


@kernel(**INLINE)
def oldest(tape: Tape) -> int:
    """Return the time of the oldest step still held."""
    return max(tape.clock[0].now - len(tape.steps), 0)


@kernel(**INLINE)
def pinned(tape: Tape, time: int) -> bool:
    """Tell whether a step must keep its label, because the step before it has left the tape."""
    return time - step_at(tape, time).back < oldest(tape)


@kernel(**INLINE)
def label_before(tape: Tape, time: int) -> int:
    """Return the label of the stream's previous step, or -1."""
    back = step_at(tape, time).back
    return step_at(tape, time - back).slot if back and not pinned(tape, time) else -1


@kernel(**INLINE)
def label_after(tape: Tape, time: int) -> int:
    """Return the label of the stream's next step, or -1."""
    ahead = step_at(tape, time).ahead
    return step_at(tape, time + ahead).slot if ahead else -1


@kernel(**TIGHT)
def record(tape: Tape, row: FloatArray, move: int, previous: int) -> int:
    """Append a step that `move` led to from the step of time `previous` (-1 if unknown), and return its time."""
    clock = tape.clock[0]
    time = clock.now
    clock.now += 1
    if move != START and (previous < 0 or time - previous > len(tape.steps) // 2):
        move = UNLINKED
    step = step_at(tape, time)
    step.move, step.slot, step.ahead, step.reward, step.ended, step.sweep = move, -1, 0, 0.0, False, clock.sweep
    step.back = time - previous if move >= 0 else 0
    if move >= 0:
        step_at(tape, previous).ahead = step.back
        clock.threads += previous < clock.labelled
    for feature in range(len(row)):
        tape.rows[place_of(tape, time), feature] = row[feature]
    return time


@kernel(**INLINE)
def block_ready(tape: Tape) -> bool:
    """Tell whether enough steps wait: a block (less at first), and a few of each stream."""
    clock = tape.clock[0]
    wanted = max(min(BLOCK, clock.labelled // 4), 8 * clock.threads)
    return clock.now - clock.labelled >= min(wanted, len(tape.steps) // 8)


@kernel
def record_block(tape: Tape, rows: FloatArray, moves: IntArray, first: int) -> int:
    """Append steps of one recording from `first` on, until a block is ready. Return where to go on."""
    for n in range(first, len(rows)):
        record(tape, rows[n], moves[n], tape.clock[0].now - 1)
        if block_ready(tape):
            return n + 1
    return len(rows)


@kernel(**INLINE)
def count_link(net: Network, step: Any, source: int, target: int, sign: float) -> None:
    """Count the move into `step` as an edge, or with a negative sign take that count back."""
    if source >= 0 and target >= 0:
        add_transition(net, source, step.move, target, (sign, sign * step.reward, sign * step.ended))


@kernel(**TIGHT)
def relabel(net: Network, tape: Tape, time: int, new_slot: int) -> None:
    """Move a step, with its observation and its two edges, to another node."""
    header, step = net.header[0], step_at(tape, time)
    before, after = label_before(tape, time), label_after(tape, time)
    for slot, sign in ((np.int64(step.slot), -1.0), (new_slot, 1.0)):
        if slot < 0:
            continue
        count_link(net, step, before, slot, sign)
        count_link(net, step_at(tape, time + step.ahead), slot, after, sign)
        net.nodes[slot].visits += sign
        header.visits += sign
        if step.move == START:
            net.nodes[slot].starts = max(net.nodes[slot].starts + sign, 0.0)
            header.starts += sign
        for feature in range(header.n_numbers):
            net.sums[slot, feature] += sign * tape.rows[place_of(tape, time), feature]
        refresh_look(net, slot)
    step.slot = new_slot


@kernel
def sort_visits(tape: Tape, bounds: IntArray, times: IntArray) -> None:
    """List the times of each node's visits, oldest first, as `times[bounds[slot]:bounds[slot + 1]]`.

    `bounds` comes as zeros, two more than there are slots. Pinned steps are left out.
    """
    first, last = oldest(tape), tape.clock[0].labelled
    for time in range(first, last):
        bounds[step_at(tape, time).slot + 2] += not pinned(tape, time)
    for slot in range(2, len(bounds)):
        bounds[slot] += bounds[slot - 1]
    for time in range(first, last):
        if not pinned(tape, time):
            slot = step_at(tape, time).slot
            times[bounds[slot + 1]] = time
            bounds[slot + 1] += 1
