"""`tnt-gym reproduce sensors`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tnt_gym.cli import main
from tnt_gym.experiments import scoring
from tnt_gym.experiments.results import load_results
from tnt_gym.reproduce.sensors import faults, run
from tnt_gym.reproduce.sensors.measuring import exact_filter, faulty_walk
from tnt_gym.reproduce.worlds import maze

WORLD = maze(0).source.true_model()


def test_the_quick_command_measures_every_case(tmp_path):
    assert main(["reproduce", "sensors", "--quick", "--jobs", "1", "--out", str(tmp_path)]) == 0
    results = load_results(tmp_path / "sensors.json")["results"]
    assert list(results) == [case.name for section in run.SECTIONS for case in section.cases]
    assert all(np.isfinite(values).all() for figures in results.values() for values in figures.values())


@pytest.mark.parametrize("sensor", [faults.Sensor(), faults.Missing(), faults.CorrelatedNoise(0.0)])
def test_the_exact_filter_agrees_with_that_of_a_pomdp(sensor):
    walk = faulty_walk(sensor, 0, 600, 0)
    assert_array_equal(exact_filter(sensor, WORLD, walk), scoring.exact_filter(WORLD, walk))


@pytest.mark.parametrize(
    "sensor",
    [faults.Anywhere(), faults.CauchyNoise(), faults.NoiseByHalf(), faults.CorrelatedNoise(), faults.ErrorCode(False)],
)
def test_knowing_the_fault_helps(sensor):
    walk = faulty_walk(sensor, 0, 3000, 0)
    knowing, ignorant = exact_filter(sensor, WORLD, walk), scoring.exact_filter(WORLD, walk)
    assert np.mean(knowing == walk.states) > np.mean(ignorant == walk.states)
