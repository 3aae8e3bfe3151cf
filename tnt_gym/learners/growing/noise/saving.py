"""The scales and the faults of a learner's noise as named arrays, and back. Earlier files have none of them."""

from dataclasses import fields
from typing import Any

import numpy as np

from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.model.emissions.faults import Faults, faults_of
from tnt_gym.storage.archive import take


def fault_arrays(sampler: Sampler) -> dict[str, Any]:
    emissions = sampler.net.emissions
    arrays = faults_of(emissions.faults).arrays() | {"last_test": sampler.last_test, "flickers": sampler.flickers}
    arrays["rounding"] = emissions.faults.rounding
    if (emissions.gaussian.scales != 1.0).any():
        arrays |= {"scales": emissions.gaussian.scales[: sampler.net.n_slots], "least": emissions.faults.least_variance}
    if sampler.noise_since:
        arrays["since"] = sampler.noise_since
    if len(sampler.precisions):
        arrays |= {"precisions": sampler.precisions, "first_span": sampler.first_span}
    return {f"faults/{name}": values for name, values in arrays.items()}


def load_faults(sampler: Sampler, arrays: dict[str, Any]) -> None:
    """Invert `fault_arrays`, once the whitening is set."""
    table, n_slots = sampler.net.emissions.gaussian, sampler.net.n_slots
    faults = Faults(**{field.name: arrays[field.name] for field in fields(Faults) if field.name in arrays})
    faults.check(table.n_numbers, table.n_axes)
    sampler.set_faults(faults)
    if arrays:
        take(arrays, "rounding", np.float64, (None,))
        sampler.last_test[:] = take(arrays, "last_test", np.float64, (2,))
        sampler.flickers = bool(take(arrays, "flickers", np.bool_, ()))
        table.adapts &= not sampler.flickers
    if "scales" in arrays:
        table.scales[:n_slots] = take(arrays, "scales", np.float32, (n_slots,), 1e-12, 1e12)
        sampler.net.emissions.faults.least_variance = take(arrays, "least", np.float64, (), 0.1).item()
    if "since" in arrays:
        sampler.noise_since = take(arrays, "since", np.int64, (), 0, max(sampler.replay.now - 1, 0)).item()
    if "precisions" in arrays:
        sampler.precisions = take(arrays, "precisions", np.float64, (None,), 1e-7, 1e7).copy()
        sampler.first_span = take(arrays, "first_span", np.int64, (), 0, 2**53).item()
