"""Imports point one way, and the heavy libraries load only when they are used."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    ("tnt_gym.arrays", "tnt_gym.checks", "tnt_gym._compiled", "tnt_gym.guard", "tnt_gym.lazy"),
    ("tnt_gym.storage", "tnt_gym.encoding"),
    ("tnt_gym.model",),
    ("tnt_gym.inference",),
    ("tnt_gym.rendering",),
    ("tnt_gym.learners",),
    ("tnt_gym.envs",),
    ("tnt_gym.wrappers", "tnt_gym.sb3", "tnt_gym.viewing"),
    ("tnt_agents",),
    ("tnt_gym.experiments",),
    ("tnt_gym.reproduce",),
    ("tnt_gym.cli",),
]
SOLVING = ("tnt_gym.reproduce.solver.run", "tnt_gym.reproduce.pomdps.scoring")  # `solve` is no plugin, but a function
SOURCES = {
    ".".join(path.relative_to(top).with_suffix("").parts): path
    for top, package in ((ROOT, "tnt_gym"), (ROOT / "agents", "tnt_agents"))
    for path in (top / package).rglob("*.py")
    if path != ROOT / "tnt_gym" / "__init__.py"
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(name):
    """Names taken from the top of `tnt_gym` count as its highest public layer, the wrappers."""
    return next((n for n, layer in enumerate(LAYERS) if f"{name}.".startswith(tuple(f"{x}." for x in layer))), 7)


def test_each_layer_imports_only_from_those_above_it():
    wrong = [
        (module, name)
        for module, path in SOURCES.items()
        for name in imports_of(path)
        if name.startswith(("tnt_gym", "tnt_agents"))
        if layer_of(name) > layer_of(module) or (name.startswith("tnt_agents") and module.startswith("tnt_gym"))
        if not (module in SOLVING and name.startswith("tnt_agents"))
    ]
    assert wrong == [("tnt_gym.model.pomdp", "tnt_gym.inference.exact.ExactFilter")] * 2  # behind `POMDP.filter`


def test_only_rendering_imports_pygame():
    importers = {module for module, path in SOURCES.items() if any(n.startswith("pygame") for n in imports_of(path))}
    assert importers
    assert all(module.startswith("tnt_gym.rendering.") for module in importers)


@pytest.mark.parametrize("module", ["tnt_gym", "tnt_agents", "tnt_gym.cli"])
def test_importing_loads_nothing_heavy(module):
    heavy = {"numba", "scipy", "pygame", "torch", "matplotlib", "pandas", "pyarrow"}
    code = f"import sys, {module}; print(*{heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_only_one_folder_uses_numbas_private_interfaces():
    private = re.compile(r"numba\.(core|np|extending)\b|from numba import .*\b(core|np|extending)\b|llvmlite|\b_nrt\b")
    users = {
        module
        for module, path in SOURCES.items()
        if private.search(re.sub(r"numba\.core(\.| import )event\b", "", path.read_text(encoding="utf-8")))
    }
    assert users
    assert [module for module in users if not module.startswith("tnt_gym._compiled.")] == []


def test_the_planner_uses_a_map_through_public_names_alone():
    closed = ("tnt_gym.learners", "tnt_gym.inference", "tnt_gym.guard", "tnt_gym.wrappers")
    planner = [path for module, path in SOURCES.items() if module.startswith("tnt_agents.planner.")]
    imported = {
        name
        for path in planner
        for name in imports_of(path)
        if name.startswith("tnt_gym")
        if not (path.parent.name == "solvers" and name.startswith("tnt_gym.inference"))  # they run the one filter
    }
    assert "tnt_gym.GrowingTNT" in imported
    assert [name for name in imported if name.startswith(closed) or "._" in name.replace("._compiled", "")] == []

    def attributes(paths):
        trees = (ast.parse(path.read_text(encoding="utf-8")) for path in paths)
        return [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)]

    touched = [ast.unparse(node) for node in attributes(planner)]
    assert "self.model.observations" in touched
    assert [text for text in touched if re.search(r"(model|tracker|world|pomdp)\.(\w+\.)*(_|trainer)", text)] == []
