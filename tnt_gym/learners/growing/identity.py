"""Node ids: a node keeps its id for life, and an id that was given back is reused last."""

from tnt_gym.compiling import kernel
from tnt_gym.learners.growing.belief import Scratch
from tnt_gym.learners.growing.emissions import cost_everywhere, look_of, refresh_look
from tnt_gym.learners.growing.network import NOWHERE, TIGHT, Network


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


@kernel(_nrt=False)
def assign_ids(net: Network, scratch: Scratch, least_visits: float) -> None:
    """Establish the nodes that have passed their trial, and lend each other one the id of the nearest node.

    A node passes when it has enough visits and either stands apart or has outlived a review without shelter. Nodes
    with under `least_visits` are passed over.
    """
    header = net.header[0]
    for slot in range(header.n_slots):
        node = net.nodes[slot]
        if not node.live or node.established or node.visits < least_visits:
            continue
        look_of(net, slot, scratch.point)
        cost_everywhere(net, scratch.point, 1.0, scratch.costs)
        lowest, parent = NOWHERE, node.id
        for other in range(header.n_slots):
            if scratch.costs[other] < lowest + 0.5 and net.nodes[other].established:
                cost = scratch.costs[other] - 0.5 * (net.nodes[other].id == parent)  # of look-alikes, the one it left
                if cost < lowest:
                    lowest, node.id = cost, net.nodes[other].id
        apart, proven = lowest > header.p[28], node.sheltered < header.review and node.visits >= 2 * header.p[16]
        if lowest >= header.novel_cost or proven or (apart and node.visits >= header.p[16]):
            establish(net, slot)


@kernel(**TIGHT)
def drop_unvisited(net: Network, scratch: Scratch) -> None:
    """Remove the nodes that no step is labelled with."""
    header, orphans = net.header[0], False
    for slot in range(header.n_slots):
        node = net.nodes[slot]
        if node.live and node.visits <= 0.0:
            orphans |= node.established
            remove_node(net, slot)
    if orphans or header.n_ids < header.max_ids or header.n_freed:
        assign_ids(net, scratch, 0.0 if orphans else header.p[16])
