"""The most recent steps, in a ring of sparse rows."""

from typing import NamedTuple

import numpy as np

from tnt_agents.actor_critic.inputs import LIMIT
from tnt_agents.actor_critic.network import END
from tnt_gym._compiled.kernels import kernel
from tnt_gym.arrays import FloatArray, IntArray

STARTED, MOVED, TRUNCATED, TERMINATED = range(4)
"""How an observation came about."""

STEP = np.dtype([("reward", "f8"), ("event", "i4"), ("critic", "i4")])


class Memory(NamedTuple):
    """A slot holds an observation, its critic, the action taken there, and the reward and event that followed.

    Where that event is STARTED, the next slot belongs to another episode, or has yet to come.
    """

    ids: IntArray
    values: FloatArray
    actions: FloatArray
    steps: np.ndarray
    filled: IntArray
    """One number: how many slots have been written, ever."""


def empty_memory(slots: int, entries: int, action_size: int) -> Memory:
    """Return a memory whose pages the system provides only as they fill."""
    rows = np.zeros((slots, entries), np.int32), np.zeros((slots, entries), np.float32)
    return Memory(*rows, np.zeros((slots, action_size), np.float32), np.zeros(slots, STEP), np.zeros(1, np.int64))


@kernel(inline="always")
def in_range(values: FloatArray) -> bool:
    """Tell whether every value is a number no larger than LIMIT."""
    wrong = 0
    for i in range(len(values)):
        wrong += not abs(values[i]) <= np.float32(LIMIT)
    return wrong == 0


@kernel(inline="always")
def pack(ids: IntArray, values: FloatArray, to_ids: IntArray, to_values: FloatArray) -> None:
    """Copy a row without its zeros."""
    n = 0
    for k in range(len(ids)):
        if ids[k] == END:
            break
        if values[k] != 0:
            to_ids[n], to_values[n] = ids[k], values[k]
            n += 1
    if n < len(to_ids):
        to_ids[n] = END


@kernel
def remember(memory: Memory, ids: IntArray, values: FloatArray, reward: float, event: int, critic: int) -> int:
    """Store an observation with what led to it, and return its slot. A terminal one is overwritten by the next."""
    slot = memory.filled[0] % len(memory.steps)
    pack(ids, values, memory.ids[slot], memory.values[slot])
    memory.steps[slot].event = STARTED
    memory.steps[slot].critic = critic
    if event != STARTED:
        memory.steps[slot - 1].event = event
        memory.steps[slot - 1].reward = reward
    if event != TERMINATED:
        memory.filled[0] += 1
    return slot
