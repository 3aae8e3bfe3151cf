import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tnt_gym.cli import EXPERIMENTS, main


@pytest.fixture
def command(monkeypatch):
    """Stands in for the function behind every command."""
    function = Mock(return_value=SimpleNamespace(failures={}))
    for home, name in (("cli", "learn"), ("cli", "watch"), ("experiments", "compare")):
        monkeypatch.setitem(sys.modules, f"tnt_gym.{home}.{name}", SimpleNamespace(**{name: function}))
    for name in EXPERIMENTS:
        monkeypatch.setitem(sys.modules, f"tnt_gym.reproduce.{name}.run", SimpleNamespace(reproduce=function))
    return function


def test_help_loads_nothing_heavy():
    code = (
        "import sys\nfrom tnt_gym.cli import main\n"
        "try: main(['--help'])\n"
        "finally: print({'numba', 'scipy', 'pygame', 'torch', 'matplotlib', 'distributed'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(name in output for name in ("learn", "watch", "compare", "reproduce"))
    assert output.endswith("set()\n")


def test_learn_has_its_defaults(command):
    assert main(["learn"]) == 0
    command.assert_called_once_with(
        env_id="NoisyMaze-20x20-v0", steps=None, layout=None, seed=0, out=Path("tnt-output")
    )


def test_watch_gets_its_options(command):
    assert (
        main(["watch", "A-v0", "--agent", "dqn", "--layout", "m", "--steps", "9", "--seed", "3", "--record", "a"]) == 0
    )
    command.assert_called_once_with(env_id="A-v0", agent="dqn", layout=Path("m"), steps=9, seed=3, record=Path("a"))


@pytest.mark.parametrize(
    ("options", "out"), [([], "assets/tnt"), (["--quick"], "tnt-output/quick"), (["--quick", "--out", "here"], "here")]
)
def test_a_quick_reproduction_keeps_out_of_the_assets(command, options, out):
    assert main(["reproduce", "tnt", *options]) == 0
    command.assert_called_once_with(out=Path(out), quick=bool(options), scheduler=None, jobs=-1)


def test_env_keywords_are_literals_or_text(command):
    pairs = ["noise=0.5", "goal=None", "map_name=8x8", "is_slippery=false", "--env-kwargs", "size=(3, 4)", "a=b=c"]
    main(["compare", "A-v0", "--agents", "ppo", "--env-kwargs", *pairs])
    expected = {"noise": 0.5, "goal": None, "map_name": "8x8", "is_slippery": False, "size": (3, 4), "a": "b=c"}
    assert command.call_args.kwargs["env_kwargs"] == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("learn --steps 0", "at least 1"),
        ("learn --steps many", "invalid integer"),
        ("watch --seed -1", "at least 0"),
        ("reproduce everything", "transfer"),
        ("compare A-v0", "--agents"),
        ("compare A-v0 --agents ppo --env-kwargs noise", "KEY=VALUE"),
        ("reproduce tnt --jobs 2 --scheduler tcp://127.0.0.1:1", "not allowed"),
    ],
)
def test_bad_arguments_run_nothing(command, capsys, line, cause):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert cause in capsys.readouterr().err
    command.assert_not_called()


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (ValueError("bad\n[noise]"), 1, "tnt-gym: error: bad [noise]\n"),
        (OSError("disk full"), 1, "tnt-gym: error: disk full\n"),
        (KeyboardInterrupt(), 130, "tnt-gym: interrupted\n"),
    ],
)
def test_an_error_is_one_line(command, capsys, error, status, message):
    command.side_effect = error
    assert main(["learn"]) == status
    assert capsys.readouterr().err == message
