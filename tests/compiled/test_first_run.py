"""The cache on disk follows edits, a long wait is announced once, and `NUMBA_DISABLE_JIT` does no harm."""

import os
import subprocess
import sys

from tnt_gym._compiled.compiling import NOTICE

MODULES = {
    "far": "SCALE = 2\n",
    "near": """
from tnt_gym._compiled.subroutines import inline
from tnt_gym.far import (
    SCALE,
)

@inline
def scaled(x):
    return SCALE * x
""",
    "top": """
from tnt_gym import near
from tnt_gym._compiled.kernels import IN_PLACE, kernel

@kernel(**IN_PLACE)
def work(x):
    return near.scaled(x)
""",
}
MAIN = """
import sys, tnt_gym
from tnt_gym._compiled import compiling

tnt_gym.__path__.append(sys.argv[1])
compiling.SILENT_SECONDS = float(sys.argv[2])
from tnt_gym.top import work
print(work(1), work(1.5), sum(work.stats.cache_misses.values()))
"""


def run(code, *arguments, **variables):
    command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr.count(NOTICE)


def test_an_edit_two_imports_away_compiles_again_and_only_a_long_wait_is_announced(tmp_path):
    for name, source in MODULES.items():
        (tmp_path / f"{name}.py").write_text(source)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run(MAIN, tmp_path, 0, **cache) == ("2 3.0 2", 1)
    assert run(MAIN, tmp_path, 0, **cache) == ("2 3.0 0", 0)
    (tmp_path / "far.py").write_text("SCALE = 4\n")
    assert run(MAIN, tmp_path, 1e9, NUMBA_DISABLE_JIT="1", **cache) == ("4 6.0 2", 0)


WITHOUT_JIT = """
import gymnasium as gym, numba, tnt_gym

env = tnt_gym.TNTObservationWrapper(gym.make("NoisyMaze-v0", size=3, goal=None))
env.reset(seed=0)
env.action_space.seed(0)
for _ in range(2000):
    env.step(env.action_space.sample())
own = lambda: 0
print(env.model.n_nodes >= 9, numba.njit(own) is own)
"""


def test_a_map_is_learned_with_the_jit_disabled_and_the_users_own_code_stays_plain():
    assert run(WITHOUT_JIT, NUMBA_DISABLE_JIT="1")[0] == "True True"
