"""`tnt-gym reproduce tnt`."""

import numpy as np

from tnt_gym.experiments.results import load_results, save_results
from tnt_gym.reproduce.tnt import run as tnt
from tnt_gym.reproduce.tnt.tables import LINES, Trial, World


def test_the_tnt_tracks_a_reliable_maze_through_heavy_noise():
    line, scores = LINES["TNT, 5×5, γ = 1"], []
    for seed in range(2000, 2009):
        world = World(Trial(5, 1.0, seed))
        model = world.train(line)
        scores.append(world.scores(model, world.names(model), line.best_etas))
    assert (np.median(scores, axis=0) > np.array(line.paper) - 10).all()


def test_the_command_writes_tables_and_figures_from_its_results(tmp_path):
    tnt.reproduce(tmp_path, quick=True, scheduler=None, jobs=1)
    assert {path.name for path in tmp_path.iterdir()} == {"tnt.json", "tnt.md", "tnt-maze.png", "tnt-noise.png"}
    saved = load_results(tmp_path / "tnt.json")
    scores = saved["results"]["tables"]["TNT, 20×20, γ = 0.9"]
    assert (np.array(scores["ceiling"]) > scores["best_eta"]).all()

    scores["best_eta"] = [[81, 77, 70, 50, 30], [83, 79, 70, 50, 30]]
    save_results(tmp_path / "tnt.json", saved["settings"], saved["results"])
    tnt.present(tmp_path)
    assert "| 82.0 ± 1.4 | **78.0 ± 1.4** | 70.0 ± 0.0 |" in (tmp_path / "tnt.md").read_text(encoding="utf-8")
