"""Estimate the noise from the labelled tape: the lens that whitens numbers, and the chance of a wrong symbol."""

import numpy as np

from tnt_gym.arrays import IntArray
from tnt_gym.learners.growing.network import LEADING_AXES, NOVEL, Network, symbols_of
from tnt_gym.learners.growing.scatter import FEW_AXES, GRAIN, Scatter, recent_places
from tnt_gym.learners.growing.tape import Tape
from tnt_gym.learners.growing.transitions import edge_list

TAIL, TAIL_WHILE_HIDING = 3.0, 0.9
"""The noise's tail grows with the root of the number of axes, and would give birth to nodes. So a birth pays this many
nats for each unit of that root past `FEW_AXES`, or fewer while the nodes hide states that only births would find."""


def fit_lens(net: Network, tape: Tape, crowded: bool) -> None:
    """Set the axes along which numbers are compared. A `crowded` map has many nodes for its data or its capacity."""
    header, scatter = net.header[0], Scatter(net, tape)
    needed = 0.4 if header["grain"] > 1.0 else 0.7  # a continuum is easier to stay in than to enter
    continuum = header["n_live"] >= min(32, header["max_ids"] // 2) and scatter.persistence() > needed
    net.lens[:], header["n_axes"], header["grain"] = 0.0, 0, GRAIN if continuum else 1.0
    margin = 0.0
    if len(scatter.varying):
        axes, share = (scatter.standard_axes(), 1.0) if continuum else scatter.noise_axes(1.0 if crowded else 0.4)
        axes = axes[:, : len(net.lens) - 1]
        if axes.shape[1] > LEADING_AXES:  # a turn keeps all distances, and this one lets a search rule most nodes out
            axes = axes @ np.linalg.eigh(axes.T @ scatter.signal @ axes)[1][:, ::-1]
        header["n_axes"] = axes.shape[1]
        net.lens[0], net.lens[1 : 1 + axes.shape[1], scatter.varying] = scatter.origin, axes.T / scatter.units
        if axes.shape[1] > FEW_AXES and not continuum:
            tail = TAIL_WHILE_HIDING if share == 1.0 and scatter.hides_states(axes) else TAIL
            margin = tail * (np.sqrt(axes.shape[1]) - np.sqrt(FEW_AXES))
    header["novel_cost"] = (NOVEL + header["n_axes"]) * header["grain"] + margin


def fit_penalties(net: Network, tape: Tape, symbol_sizes: IntArray, least: float) -> float:
    """Set the penalties from the share of symbols that differ from their node's, or `least`. Return that share.

    Rare transitions can pass for wrong symbols, so noise must first show at steps whose node is plain from both sides.
    """
    now, n_symbols = int(tape.clock[0]["labelled"]), len(symbol_sizes)
    places = recent_places(tape, 16_384)
    places = places[tape.steps["slot"][places] >= 0]
    steps = tape.steps[places]
    differs = tape.rows[places, -n_symbols:] != symbols_of(net)[:, steps["slot"]].T
    later = np.flatnonzero((steps["back"] > 0) & (steps["back"] <= np.arange(len(steps))))
    earlier = later - steps["back"][later]
    ends, amounts = edge_list(net)
    stride = net.header[0]["n_moves"] + 1
    rows = ends[:, 0] * stride + ends[:, 1]
    foregone = np.full(len(net.rows), -1)  # by row: the target that about half of its moves or more reach
    dominant = amounts[:, 0] > 0.45 * net.rows["total"][rows] + 1.0
    foregone[rows[dominant]] = ends[dominant, 2]
    usual = foregone[steps["slot"][earlier] * stride + steps["move"][later]] == steps["slot"][later]
    clean = ~differs.any(axis=1)
    plain = np.intersect1d(later[usual & clean[earlier]], earlier[usual & clean[later]], assume_unique=True)
    wrong = np.where(differs[plain].sum(axis=0) > 3, differs.sum(axis=0) / max(len(differs), 1), 0.0)
    others = np.maximum(symbol_sizes - 1.0, 1.0)
    # Noise can explain any structure that is not yet found, so it is estimated low, and lower while data are few.
    share = np.minimum(0.8 * wrong, np.minimum(0.01 + now / 100_000, 0.75 * others / (others + 1.0)))
    unseen = 0.05 / (now + 100.0) * np.minimum(others / (net.header[0]["n_live"] + 1.0), 1.0)  # loses to any leap
    share = np.maximum(share, np.maximum(least, unseen))
    net.penalties[:] = np.log((1.0 - share) * others / share)
    return float(wrong.mean())


def spacing(net: Network) -> float:
    """Return the typical distance from a well-visited node to the nearest other, in units of the noise."""
    slots = np.flatnonzero(net.nodes["visits"] >= 12)
    if len(slots) < 2:
        return 0.0
    some = np.arange(0, len(slots), 1 + len(slots) // 32)
    squares = np.zeros((len(some), len(slots)))
    for values in net.centres[slots, : net.header[0]["n_axes"]].T:
        squares += (values[some, None] - values) ** 2
    for symbols, penalty in zip(symbols_of(net)[:, slots], net.penalties, strict=True):
        squares += 2.0 * penalty * (symbols[some, None] != symbols)
    nearest = np.partition(squares, 1, axis=1)[:, 1]
    return float(np.sqrt(np.sort(nearest)[int(0.7 * len(nearest))]))  # past the median, which duplicates pull down
