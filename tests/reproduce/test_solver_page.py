from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from tnt_gym.cli import main
from tnt_gym.experiments.results import load_results
from tnt_gym.reproduce.solver.playing import play

COIN = "discount: {}\nstates: 1\nactions: 2\nobservations: 1\nT: * identity\nO: * uniform\nR: 1 : * : * : * 3\n"


def test_the_page_has_the_classics_and_the_files(tmp_path):
    (tmp_path / "coin.pomdp").write_text(COIN.format(0.5))
    assert (
        main(["reproduce", "solver", "--quick", "--jobs", "1", "--files", str(tmp_path), "--out", str(tmp_path)]) == 0
    )
    results = load_results(tmp_path / "solver.json")["results"]
    assert len(results) == 6 and results[-1]["values"] == pytest.approx([6, 6])
    page = (tmp_path / "solver.md").read_text(encoding="utf-8")
    assert "| coin | 1 | 0.5 |  | 6.000 | 6.000 | 6.000 ± 0.000 |" in page and "Tiger-v0" in page


@pytest.mark.parametrize(
    ("experiment", "text", "cause"),
    [("solver", None, "no .pomdp files"), ("solver", COIN.format(1), "below 1"), ("maze", None, "only for solver")],
)
def test_files_that_cannot_be_used_are_refused(experiment, text, cause, tmp_path, capsys):
    if text:
        (tmp_path / "coin.pomdp").write_text(text)
    assert main(["reproduce", experiment, "--files", str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_each_episode_is_discounted_from_its_own_start():
    def listen_then_open(observations, state, starts, deterministic):
        return np.where(starts | (state is None), 0, 1), "begun"

    policy = SimpleNamespace(pomdp=gym.make("Tiger-v0").unwrapped.true_model(), discount=0.5, predict=listen_then_open)
    returns = play(policy, 1000, 0)
    assert len(returns) == 1000 and set(returns) == {-1 + 0.5 * 10, -1 - 0.5 * 100}
