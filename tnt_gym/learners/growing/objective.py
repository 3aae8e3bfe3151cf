"""What labels, births and merges are judged by: the likelihood of each step with its own label left out.

So a node or an edge that explains nothing but the step that made it gains nothing, and fades away.
"""

import math

import numpy as np

from tnt_gym._compiled.kernels import FAST
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions import symbols
from tnt_gym.model.emissions.gaussian import squared_distance


@inline
def birth_nll(sampler: Sampler) -> float:
    """Return the nll of a point at a node made for it: that of a typical point of a node seen once before."""
    table = sampler.net.emissions.gaussian
    if sampler.is_continuous:
        return SETTINGS.continuum_birth_nll * table.n_axes * table.typical_residual
    return 0.5 * table.n_axes + sampler.search.birth_margin


@subroutine(fastmath=FAST)
def held_out_nll(sampler: Sampler, slot: int, own: bool) -> float:
    """Return the nll of `scratch.point` at a node, as if it had not shaped the node if it is the node's `own`."""
    emissions, point, visits = sampler.net.emissions, sampler.scratch.point, sampler.net.nodes[slot].visits
    nll = birth_nll(sampler)
    if visits > own:
        widening = 1.0 + 1.0 / (visits - own)
        distance = squared_distance(emissions.gaussian, np.uint64(slot), point.coordinates)
        nll = 0.5 * (distance * (widening if own else 1.0 / widening) + emissions.gaussian.n_axes * math.log(widening))
    return nll + symbols.nll(emissions.symbols, np.uint64(slot), point.symbols)
