"""The direction of imports, and the extension points."""

import ast
import re

import pytest

import shipway
from shipway import registries
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.fields import BUILDER_NAMES
from shipway.pipeline.kinds import KINDS
from shipway.pipeline.planning import PLANNERS
from shipway.registries import Registry
from support import ROOT

pytestmark = pytest.mark.quick
LAYERS = "cli, release, adopt ci publish, trials, machines, packages, builders, toolkits, sources, host, report, rules"
LAYERS += ", inspect, pipeline, internals"
PACKAGE = ROOT / "src" / "shipway"


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_run_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS.split(", ")) for name in layer.split()}
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(depth)
    for package, own_depth in depth.items():
        for file in (PACKAGE / package).rglob("*.py"):
            for other in (name.split(".")[1] for name in imported_by(file) if name.startswith("shipway.")):
                assert other == package or depth.get(other, 99) > own_depth, f"{file} imports {other}"
                assert other not in ("api", "nox") or package == "cli", f"{file} imports {other}"


@pytest.mark.parametrize("registry", [value for value in vars(registries).values() if isinstance(value, Registry)])
def test_every_entry_of_a_registry_loads_and_an_unknown_one_is_an_error(registry):
    assert all(registry.all().values())
    with pytest.raises(shipway.ShipwayError, match=f'Did you mean "{registry.names[0]}"'):
        registry.get(registry.names[0] + "x")


def test_the_pipeline_reaches_nothing_above_it_through_a_registry():
    for file in (PACKAGE / "pipeline").rglob("*.py"):
        assert not any(name.startswith("shipway.registries") for name in imported_by(file)), file


def test_the_registries_have_what_the_pipeline_names():
    assert ("auto", *registries.BUILDERS.names) == BUILDER_NAMES
    assert list(PLANNERS) == list(registries.PACKAGE_KINDS.names) == [k.name for k in KINDS.values() if k.fills_a_cell]
    assert set(registries.TOOLKITS.names) <= set(ACCELERATORS)


def test_no_code_asks_for_a_cells_type_or_compares_an_accelerators_name():
    names = "|".join(ACCELERATORS)
    asking = rf'isinstance\([^)]*\wCell\b|accelerator(\.name)? (==|!=|(not )?in \(.*?) ?"({names})"|ACCELERATORS\["'
    assert [file.name for file in PACKAGE.rglob("*.py") if re.search(asking, file.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize("library", ["cibuildwheel", "twine"])
def test_one_module_alone_uses_a_librarys_internals(library):
    users = [file for file in PACKAGE.rglob("*.py") if library in (name.split(".")[0] for name in imported_by(file))]
    assert users == [PACKAGE / "internals" / f"{library}.py"]
