"""The promises to programs: names, signatures, and the direction of imports."""

import inspect
import re
import sys

import shipway
from support import ROOT, library, run

LAYERS = ["cli", "adopt ci publish", "smoke", "build", "report", "rules", "inspect pipeline"]


def test_the_public_names():
    assert all(getattr(shipway, name) for name in shipway.__all__)
    assert list(inspect.signature(shipway.check).parameters) == ["paths", "pipeline", "waivers", "strict", "progress"]


def test_check_takes_one_path_or_many_and_reports_progress(tmp_path):
    file, seen = library(tmp_path / "a.so", flags=["-O0"]), []
    result = shipway.check(str(file), progress=lambda name, share: seen.append((name, share)))
    assert result == shipway.check([tmp_path])
    assert (result.ok, result.exit_status, seen) == (False, 1, [("a.so", 1)])
    assert (result.binaries[0].artifact, result.binaries[0].path, result.binaries[0].format) == ("a.so", "a.so", "elf")


def test_imports_run_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer.split()}
    for package, own_depth in depth.items():
        for file in (ROOT / "src" / "shipway" / package).rglob("*.py"):
            for other in re.findall(r"from shipway\.(\w+)", file.read_text(encoding="utf-8")):
                assert other == package or depth.get(other, 99) > own_depth, f"{file} imports {other}"


def test_help_loads_nothing_heavy():
    heavy = {"numpy", "pydantic", "requests", "jinja2", "elftools", "cibuildwheel"}
    assert not heavy & set(run(sys.executable, "-c", "import shipway.cli, sys; print(*sys.modules)").split())
