"""Offer a new node to an observation that none explains. It stays only if the sampler goes on drawing it.

A node on trial is no state yet, and costs nothing. It pays the price when `ids` establishes it.
"""

from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.inference.step import weigh
from tnt_gym.learners.growing.ids import add_node, establish
from tnt_gym.learners.growing.objective import accepts, birth_nll
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.model.emissions.symbols import IMPOSSIBLE
from tnt_gym.model.emissions.tables import complete_point


@subroutine
def offer_birth(sampler: Sampler, action: int) -> None:
    """After a filter step that searched all nodes, add a candidate at its point if that would explain it better."""
    net, scratch = sampler.net, sampler.scratch
    lowest = scratch.nlls[scratch.nearest] if scratch.nearest >= 0 else IMPOSSIBLE
    nll = birth_nll(sampler, scratch.nearest)
    if accepts(lowest - nll, 0) and net.n_live < min(sampler.max_live, len(net.nodes)):
        if scratch.point.irregular:
            complete_point(net.emissions, scratch.nearest, scratch.point)
        candidate = scratch.candidates[scratch.n_candidates]
        candidate.slot, candidate.nll = add_node(sampler, scratch.nearest), nll
        candidate.prior = scratch.leap if action >= 0 else 1.0 / (net.visits + net.n_live)
        if lowest >= sampler.search.novel_nll:
            establish(sampler, candidate.slot)
        scratch.n_candidates += 1
        weigh(net, scratch)
