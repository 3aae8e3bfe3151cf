"""The arrays that hold a growing network, and the small compiled helpers that all its kernels share.

A node lives in a *slot*. Users see *ids*: a node on trial has none yet, and answers to the id of the nearest node.
"""

from typing import Any, NamedTuple

import numpy as np

from tnt_gym._compiled.kernels import INLINE, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.base import MAX_NODES

FAST = {"nsz", "arcp", "contract", "afn", "reassoc"}

MAX_AXES = 32
"""Numbers are compared along at most this many whitened axes."""
LEADING_AXES = 8
"""A search of all nodes reads this many axes, and the others only at the nodes that are still in the running."""
SHARPNESS, OFFSET, FIRST_SYMBOL = 0, 1, 2
"""Rows of `Network.looks`; the leading axes follow the symbols."""
NOWHERE = 1e30
"""The cost of a free slot."""
NOVEL = 11.0
"""`novel_cost` is this and 1 for each axis. Among true states, any more is a margin that each birth has to pay."""

NODE = np.dtype(
    [
        ("visits", "f8"),
        ("starts", "f8"),  # visits that began an episode
        ("id", "i8"),  # its own id if established, else its stand-in's
        ("heir", "i8"),  # once merged away: the slot that took over
        ("neighbour", "i8"),  # the next node in its cell of the grid, or -1
        ("born", "i8"),  # the review at which it appeared, or was last split or merged
        ("sheltered", "i8"),  # the review before which it may not be merged
        ("examined", "i8"),  # the review at which a split was last tried
        ("live", "?"),
        ("established", "?"),
        ("adrift", "?"),  # its stand-in came from another node on trial, and may be far away
    ],
    align=True,
)
ROW = np.dtype([("first", "i4"), ("size", "i4"), ("room", "i4"), ("usual", "i4"), ("total", "f8")], align=True)
EDGE = np.dtype([("target", "i8"), ("count", "f8"), ("reward", "f8"), ("ended", "f8")], align=True)
CANDIDATE = np.dtype([("slot", "i8"), ("prior", "f8"), ("cost", "f8"), ("weight", "f8")])
HEADER = np.dtype(
    [
        ("n_moves", "i8"),
        ("n_numbers", "i8"),
        ("n_axes", "i8"),
        ("n_slots", "i8"),  # slots past this are free
        ("n_live", "i8"),
        ("max_live", "i8"),
        ("n_edges", "i8"),  # the used part of the edge pool
        ("max_ids", "i8"),
        ("n_ids", "i8"),  # ids from here on were never used
        ("first_freed", "i8"),  # the queue in `freed_ids`
        ("n_freed", "i8"),
        ("review", "i8"),  # how many there have been
        ("restless", "i8"),  # reviews for which the search for look-alikes goes on at full effort
        ("visits", "f8"),
        ("starts", "f8"),
        ("start_spread", "f8"),  # pseudo-count of episode starts shared out among all nodes
        ("stirring", "f8"),  # the chance of a leap at a stirred step
        ("usual_share", "f8"),  # the weights of the mixture in `transitions`
        ("pooled_share", "f8"),
        ("grain", "f8"),  # the mean squared residual per axis that the lens is scaled for
        ("novel_cost", "f8"),  # an observation that costs this much at every node is a new place for certain
        ("effort", "f8"),  # work done, in units of some 20 ns, so that a budget gives the same model on any machine
        ("random", "u8"),
        ("gridded", "?"),  # whether searches use `buckets`
        ("n_born", "i8"),  # nodes added since the unvisited were last dropped
    ],
    align=True,
)


class Network(NamedTuple):
    """Everything that inference reads."""

    header: Any
    """One HEADER."""
    nodes: Any
    """A NODE per slot."""
    looks: FloatArray
    """(2 + symbols + leading axes, slots): what each node shows, laid out for a search of all slots."""
    centres: FloatArray
    """(slots, axes): where each node lies, laid out for reading one node."""
    sums: FloatArray
    """(slots, numbers): the sum of the numbers seen at each node, in the user's units."""
    rows: Any
    """A ROW of edges per slot and move, and after a slot's moves one more that pools them."""
    edges: Any
    """The pool of EDGE records; each row is sorted by target."""
    lens: FloatArray
    """(1 + axes, numbers): the origin, then the axes along which the noise has unit variance."""
    penalties: FloatArray
    """Per symbol factor: the log odds of seeing a node's own symbol against a given other one."""
    buckets: IntArray
    """The first node in each cell of a hashed grid, or -1."""
    freed_ids: Any
    """A circular queue of the ids that were given back."""


class Scratch(NamedTuple):
    """Working memory for one step."""

    point: FloatArray
    mass: FloatArray
    """Per slot; all zero between uses."""
    costs: FloatArray
    near: IntArray
    searched: FloatArray
    """The effort of searches, since it was last set to zero."""
    candidates: Any


def scratch_for(net: Network) -> Scratch:
    """Return working memory that fits `net`."""
    n_slots = len(net.nodes) + 1
    point = np.zeros(net.centres.shape[1] + len(net.penalties), np.float32)
    costs, near = np.zeros(n_slots, np.float32), np.zeros(n_slots, np.int64)
    return Scratch(point, np.zeros(n_slots), costs, near, np.zeros(1), np.zeros(n_slots, CANDIDATE))


def symbols_of(net: Network) -> FloatArray:
    """Return a view (factors, slots) of the symbols that the nodes show."""
    return net.looks[FIRST_SYMBOL : FIRST_SYMBOL + len(net.penalties)]


def empty_network(n_moves: int, n_numbers: int, n_symbols: int) -> Network:
    """Return a network with no slots."""
    header = np.zeros(1, HEADER)
    header["n_moves"], header["n_numbers"] = n_moves, n_numbers
    header["start_spread"] = header["grain"] = 1.0
    n_axes = min(n_numbers, MAX_AXES)
    return Network(
        header,
        np.zeros(0, NODE),
        np.zeros((FIRST_SYMBOL + n_symbols + min(n_axes, LEADING_AXES), 0), np.float32),
        np.zeros((0, n_axes), np.float32),
        np.zeros((0, n_numbers)),
        np.zeros(0, ROW),
        np.zeros(0, EDGE),
        np.zeros((1 + n_axes, n_numbers)),
        np.zeros(n_symbols),
        np.zeros(2**14, np.int64),
        np.zeros(MAX_NODES, np.int32),
    )


def with_room(net: Network, new_nodes: int, new_steps: int) -> Network:
    """Return `net`, or a larger copy that can take this many more nodes and relabelled steps."""
    header = net.header[0]
    n_slots = int(header["n_slots"]) + new_nodes
    if n_slots > len(net.nodes):
        n_slots += n_slots // 2
        looks = np.zeros((len(net.looks), n_slots | 16), np.float32)  # keeps the rows off one cache set
        looks[OFFSET] = NOWHERE
        looks[:, : net.looks.shape[1]] = net.looks
        net = net._replace(
            nodes=extended(net.nodes, n_slots),
            looks=looks,
            centres=extended(net.centres, n_slots),
            sums=extended(net.sums, n_slots),
            rows=extended(net.rows, n_slots * (int(header["n_moves"]) + 1)),
        )
    # A row that outgrows its room moves to twice as much, so all its moves take under four times its final size.
    used = int(header["n_edges"])
    n_edges = used + 4 * (used + 4 * new_steps)
    if n_edges > len(net.edges):
        net = net._replace(edges=extended(net.edges[:used], 2 * n_edges))
    return net


def extended(array: Any, length: int) -> Any:
    """Return a copy of `array` with zeros added up to `length`."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


@kernel(**INLINE)
def uniform(header: Any) -> float:
    """Draw from [0, 1) with SplitMix64, whose one word of state is saved with the model."""
    header.random += np.uint64(0x9E3779B97F4A7C15)
    bits = header.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel(**INLINE)
def scramble(number: int) -> int:
    """Return 52 bits that look random and depend on `number` alone."""
    bits = (number + 4) * 0x2545F4914F6CDD1D
    return (((bits ^ (bits >> 29)) * 0x2545F4914F6CDD1D) >> 8) & (2**52 - 1)
