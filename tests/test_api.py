"""The promises to programs: names, signatures, and the direction of imports."""

import ast
import inspect
import pickle
import sys

import pytest

import shipway
from shipway import registries
from shipway.inspect.artifacts import inspect_files
from shipway.registries import Registry
from support import ROOT, library, run, wheel

LAYERS = "cli, release, adopt ci publish, smoke, packages, builders, toolkits, sources, host, report, rules, inspect"
LAYERS += ", pipeline"
PACKAGE = ROOT / "src" / "shipway"


def test_the_public_names():
    assert all(getattr(shipway, name) for name in shipway.__all__)
    assert list(inspect.signature(shipway.check).parameters) == [
        "paths",
        "pipeline",
        "waivers",
        "strict",
        "progress",
        "previous",
    ]


def test_check_takes_one_path_or_many_and_reports_progress(tmp_path):
    file, seen = library(tmp_path / "a.so", flags=["-O0"]), []
    result = shipway.check(str(file), progress=lambda name, share: seen.append((name, share)))
    assert result == shipway.check([tmp_path])
    assert (result.ok, result.exit_status, seen) == (False, 1, [("a.so", 1)])
    assert (result.binaries[0].artifact, result.binaries[0].path, result.binaries[0].format) == ("a.so", "a.so", "elf")


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.quick
def test_imports_run_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS.split(", ")) for name in layer.split()}
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(depth)
    for package, own_depth in depth.items():
        for file in (PACKAGE / package).rglob("*.py"):
            for other in (name.split(".")[1] for name in imported_by(file) if name.startswith("shipway.")):
                assert other == package or depth.get(other, 99) > own_depth, f"{file} imports {other}"
                assert other not in ("api", "nox") or package == "cli", f"{file} imports {other}"


@pytest.mark.quick
@pytest.mark.parametrize("registry", [value for value in vars(registries).values() if isinstance(value, Registry)])
def test_every_entry_of_a_registry_loads_and_an_unknown_one_is_an_error(registry):
    assert all(registry.all().values())
    with pytest.raises(shipway.ShipwayError, match=f'Did you mean "{registry.names[0]}"'):
        registry.get(registry.names[0] + "x")


def test_facts_can_be_pickled(tmp_path):
    members = {name: library(tmp_path / name) for name in ("a.so", "a.dll", "a.dylib")}
    (artifact,) = inspect_files([wheel(tmp_path, members)])
    copy = pickle.loads(pickle.dumps(artifact))
    assert copy == artifact
    assert ["add" in binary.linkage.exports for binary in copy.binaries] == [True] * 3


def test_help_loads_nothing_heavy():
    heavy = {"numpy", "pydantic", "requests", "jinja2", "elftools", "cibuildwheel"}
    assert not heavy & set(run(sys.executable, "-c", "import shipway.cli.commands, sys; print(*sys.modules)").split())
