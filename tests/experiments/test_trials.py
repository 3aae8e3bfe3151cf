import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from compare_toys import root
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from tnt_gym.experiments.results import load_results, plain, save_results
from tnt_gym.experiments.trials import Failure, run_trials, stream_trials


@pytest.mark.parametrize("jobs", [1, 2])
def test_results_come_in_the_order_of_the_trials(jobs, capsys):
    assert run_trials(root, [16, 1, 9, 4], jobs=jobs, label="[/roots]") == [4, 1, 3, 2]
    output = capsys.readouterr()
    assert "[/roots]" in output.err and "4/4" in output.err and not output.out


def test_no_trials_give_no_results():
    assert run_trials(root, []) == []


def test_run_trials_names_the_trial_that_failed():
    with pytest.raises(RuntimeError, match="-4 failed: ArithmeticError: no root of -4"):
        run_trials(root, [1, -4, 9], jobs=1)


def test_an_error_or_a_dead_process_costs_only_its_own_trial():
    outcomes = dict(stream_trials(root, [1, -4, 13, 9, 16, 25], jobs=2))
    assert [outcomes[i] for i in (0, 3, 4, 5)] == [1, 3, 4, 5]
    assert outcomes[1].message == "ArithmeticError: no root of -4" and "in root" in outcomes[1].traceback
    assert isinstance(outcomes[2], Failure) and "died" in outcomes[2].message


@pytest.mark.parametrize("jobs", [0, -2])
def test_an_impossible_number_of_jobs_is_refused(jobs):
    with pytest.raises(ValueError, match="jobs"):
        run_trials(root, [1], jobs=jobs)


def test_a_trial_has_one_thread_and_the_caller_keeps_its_own(monkeypatch):
    import torch

    def threads(_=None):
        pools = {pool["num_threads"] for pool in threadpool_info()}
        return pools, torch.get_num_threads(), os.environ.get("OMP_NUM_THREADS"), os.environ.get("MKL_NUM_THREADS")

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    usual = torch.get_num_threads()
    with threadpool_limits(2):
        torch.set_num_threads(2)
        before = threads()
        inside, after = run_trials(threads, [0], jobs=1), threads()
    torch.set_num_threads(usual)
    assert inside == [({1}, 1, "1", "1")]
    assert after == before and before[1:] == (2, "2", None)


def test_results_are_saved_as_strict_json_with_versions(tmp_path):
    @dataclass
    class Setting:
        seed: np.int64
        file: Path

    path = tmp_path / "new" / "results.json"
    save_results(path, (Setting(np.int64(3), Path("maze.txt")),), {0.5: np.array([1.5, np.nan, np.inf])})
    saved = load_results(path)
    assert saved["settings"] == [{"seed": 3, "file": "maze.txt"}]
    assert saved["results"] == {"0.5": [1.5, None, None]}
    assert saved["versions"]["numpy"] == np.__version__


def test_a_failed_save_leaves_the_old_results(tmp_path):
    save_results(tmp_path / "results.json", {}, [1])
    with pytest.raises(TypeError):
        save_results(tmp_path / "results.json", {}, [object()])
    assert load_results(tmp_path / "results.json")["results"] == [1]


@pytest.mark.parametrize("content", [b"", b'{"settings": ', b"[1]", b'{"results": 1}', b"\x89PNG\xff"])
def test_other_files_are_not_read_as_results(tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(ValueError, match="not a results file"):
        load_results(tmp_path / "other")


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text(),
        lambda inner: st.tuples(inner, inner) | st.dictionaries(st.integers(), inner, max_size=3),
    )
)
def test_plain_values_survive_json(value):
    assert json.loads(json.dumps(plain(value), allow_nan=False)) == plain(value)
