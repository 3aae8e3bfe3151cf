"""The life of a node, from its trial to its removal. A node keeps its id for life, and freed ids are reused last."""

from tnt_gym._compiled.kernels import FROM_PYTHON, INLINE, TIGHT, kernel
from tnt_gym.arrays import FloatArray
from tnt_gym.learners.growing.emissions import look_of, refresh_look, set_look
from tnt_gym.learners.growing.neighbours import file_node, find_near, rebuild_grid
from tnt_gym.learners.growing.network import NOWHERE, Network, Scratch

TRIAL = 4.0
"""Visits after which a node that stands apart is established. A look-alike needs twice as many."""
APART = 1.5
"""A node stands apart if it costs this much at every established node."""


@kernel(**TIGHT)
def add_node(net: Network, point: FloatArray, parent: int) -> int:
    """Put a node on trial at `point`, answering to the id of `parent`, in the first free slot. Return that slot."""
    header, stand_in, adrift = net.header[0], net.nodes[parent].id, not net.nodes[parent].established
    slot = header.n_slots
    if header.n_live < header.n_slots:
        slot = 0
        while net.nodes[slot].live:
            slot += 1
    header.n_slots = max(header.n_slots, slot + 1)
    header.n_live += 1
    node = net.nodes[slot]
    node.live, node.established, node.id, node.heir = True, False, stand_in, slot
    node.adrift = adrift
    node.born = node.sheltered = node.examined = header.review
    for feature in range(header.n_numbers):
        net.sums[slot, feature] = 0.0
    set_look(net, slot, point)
    header.n_born += 1
    if header.gridded:
        file_node(net, slot)
    return slot


@kernel(**INLINE)
def has_free_id(net: Network) -> bool:
    """Tell whether one more node can be established."""
    return net.header[0].n_ids < net.header[0].max_ids or net.header[0].n_freed > 0


@kernel(**TIGHT)
def establish(net: Network, slot: int) -> None:
    """Give a node an id of its own, if one is left."""
    header, node = net.header[0], net.nodes[slot]
    if header.n_ids < header.max_ids:
        node.id, node.established = header.n_ids, True
        header.n_ids += 1
    elif header.n_freed:
        node.id, node.established = net.freed_ids[header.first_freed], True
        header.first_freed = (header.first_freed + 1) % len(net.freed_ids)
        header.n_freed -= 1


@kernel(**TIGHT)
def remove_node(net: Network, slot: int) -> None:
    """Free a node's slot and its id."""
    header, node = net.header[0], net.nodes[slot]
    if node.established:
        net.freed_ids[(header.first_freed + header.n_freed) % len(net.freed_ids)] = node.id
        header.n_freed += 1
    node.live, node.established, node.visits = False, False, 0.0
    header.n_live -= 1
    refresh_look(net, slot)


@kernel(**FROM_PYTHON)
def assign_ids(net: Network, scratch: Scratch, least_visits: float) -> None:
    """Establish the nodes that have passed their trial, and lend each other one the id of the nearest node.

    A node passes when it has enough visits and either stands apart or has outlived a review without shelter. Nodes
    with under `least_visits` are passed over, unless they are adrift.
    """
    header = net.header[0]
    for slot in range(header.n_slots):
        node = net.nodes[slot]
        if not node.live or node.established or (node.visits < least_visits and not node.adrift):
            continue
        node.adrift = False
        look_of(net, slot, scratch.point)
        n_near, _ = find_near(net, scratch, 1.0, header.novel_cost if has_free_id(net) else NOWHERE)
        lowest, parent = NOWHERE, node.id
        for other in scratch.near[:n_near]:
            if scratch.costs[other] < lowest + 0.5 and net.nodes[other].established:
                cost = scratch.costs[other] - 0.5 * (net.nodes[other].id == parent)  # of look-alikes, the one it left
                if cost < lowest:
                    lowest, node.id = cost, net.nodes[other].id
        apart, proven = lowest > APART, node.sheltered < header.review and node.visits >= 2 * TRIAL
        if lowest >= header.novel_cost or proven or (apart and node.visits >= TRIAL):
            establish(net, slot)


@kernel(**TIGHT)
def drop_unvisited(net: Network, scratch: Scratch) -> None:
    """Remove the nodes that no step is labelled with. The grid is rebuilt, so that their slots can be filed anew."""
    header, orphans = net.header[0], False
    for slot in range(header.n_slots):
        node = net.nodes[slot]
        if node.live and node.visits <= 0.0:
            orphans |= node.established
            remove_node(net, slot)
    header.n_born = 0
    rebuild_grid(net)
    assign_ids(net, scratch, 0.0 if orphans else TRIAL if has_free_id(net) else NOWHERE)
