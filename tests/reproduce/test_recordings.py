import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from tnt_gym import Recording
from tnt_gym.cli import main
from tnt_gym.experiments.results import load_results
from tnt_gym.reproduce.recordings.baselines import autoregressions, hmm_search
from tnt_gym.reproduce.recordings.data import Data
from tnt_gym.reproduce.recordings.trials import agreement


def test_groups_are_named_after_their_commonest_labels():
    scores = agreement(np.array([0, 0, 0, 1, 2, 2]), np.array([0, 0, 1, 0, 1, 1]))
    assert scores == pytest.approx({"accuracy": 5 / 6, "macro-F1": (6 / 7 + 4 / 5) / 2})


def test_the_baselines_score_in_the_datas_own_units():
    pytest.importorskip("hmmlearn")
    series = np.random.default_rng(0).normal(7, 100, (6, 400, 1))
    learned, held_out = Data(Recording.from_episodes(series), np.zeros(2400)).split()
    assert (len(learned.observations), len(held_out.observations)) == (1600, 800)
    best = norm.logpdf(held_out.observations, 7, 100).mean()
    assert autoregressions(learned, held_out)[4] == pytest.approx(best, abs=0.02)
    assert hmm_search(learned, held_out, 0, 5)["scores"][2] == pytest.approx(best, abs=0.05)


def test_a_quick_reproduction(tmp_path):
    pytest.importorskip("hmmlearn"), pytest.importorskip("minari")
    (tmp_path / "ion_channel").mkdir()
    levels = np.arange(400) // 20 % 2
    frame = pd.DataFrame({"t": np.arange(400) / 1e4, "i": np.random.default_rng(0).normal(levels, 0.05), "n": levels})
    frame.to_csv(tmp_path / "ion_channel" / "outfinaltest78.csv", header=False, index=False)
    command = ["reproduce", "recordings", "--quick", "--jobs", "1", "--out", str(tmp_path), "--tasks", "*78"]
    assert main(command) == 1
    assert main([*command, "tiger", "--files", str(tmp_path)]) == 0
    runs = {
        (run["task"]["name"], run["kind"]): run["result"]
        for run in load_results(tmp_path / "recordings.json")["results"]
    }
    assert runs["ion-channel-78", "map"]["groups"]["macro-F1"] > 0.99
    assert runs["ion-channel-78", "map"]["score"] > max(runs["ion-channel-78", "baselines"]["linear"].values())
    page = (tmp_path / "recordings.md").read_text(encoding="utf-8")
    assert "| tiger | 1 |" in page and "Celik et al." in page
