"""The direction of imports, and the extension points."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from shipway.builders.selection import BUILDERS
from shipway.packages.registry import PACKAGE_KINDS
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.backends import BACKENDS
from shipway.pipeline.fields import BUILDER_NAMES
from shipway.pipeline.kinds import KINDS
from shipway.pipeline.planning import PLANNERS
from shipway.pipeline.rule_ids import RULE_IDS
from shipway.toolkits.registry import TOOLKITS
from support import ROOT

pytestmark = pytest.mark.quick
LAYERS = "cli, release, adopt ci publish, trials, machines, packages, builders, toolkits, sources, host, report, rules"
LAYERS += ", inspect, pipeline, internals"
PACKAGE = ROOT / "src" / "shipway"
SOURCES = [file for file in PACKAGE.rglob("*.py") if "templates" not in file.parts]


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


def module_name(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def test_no_file_is_in_an_import_circle():
    """Imports inside functions and under TYPE_CHECKING count too, and so do the rules, which are loaded by name."""
    files = {module_name(file): file for file in SOURCES}
    imports = {
        module: {name if name in files else name.rpartition(".")[0] for name in imported_by(file)} & files.keys()
        for module, file in files.items()
    }
    imports["shipway.rules"] |= {f"shipway.rules.{rule.replace('-', '_')}" for rule in RULE_IDS}
    assert set(TopologicalSorter(imports).static_order()) == set(files)


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for file in SOURCES:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module_name(file))
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_the_registries_have_what_the_pipeline_names():
    assert ("auto", *BUILDERS) == BUILDER_NAMES
    assert list(PACKAGE_KINDS) == [kind.name for kind in KINDS.values() if kind.fills_a_cell]
    # A wheel's parts are planned with it.
    assert list(PLANNERS) == [kind for kind in PACKAGE_KINDS if kind != "part"]
    assert set(TOOLKITS) <= set(ACCELERATORS)


@pytest.mark.parametrize(
    ("subject", "entries"), [("accelerator", ACCELERATORS), ("builder", BUILDERS), ("backend", BACKENDS)]
)
def test_no_code_compares_an_entrys_name(subject, entries):
    asking = rf'{subject}(\.name|\w*\([^)]*\))? (==|!=|(not )?in \(.*?) ?"({"|".join(entries)})"|{subject.upper()}S\["'
    assert [file.name for file in SOURCES if re.search(asking, file.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize("library", ["cibuildwheel", "twine"])
def test_one_module_alone_uses_a_librarys_internals(library):
    users = [file for file in PACKAGE.rglob("*.py") if library in (name.split(".")[0] for name in imported_by(file))]
    assert users == [PACKAGE / "internals" / f"{library}.py"]
