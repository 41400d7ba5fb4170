"""A failed import is judged by evidence, and never by a name. These attempts are made by hand."""

import zipfile
from pathlib import Path

import pytest

from shipway.machines.installable import read_installable
from shipway.machines.machine import Machine
from shipway.trials.imports.contents import Contents
from shipway.trials.imports.diagnosis import Diagnosis, lacks_a_gpu_driver
from shipway.trials.imports.probing import Attempt, Raised
from support import wheel

pytestmark = pytest.mark.quick
LOST = Raised("ModuleNotFoundError", "No module named 'demo._native'", "demo._native", [])
ON_DEMAND = "def load():\n try:\n  from . import use\n except ImportError:\n  pass"
AS_FALLBACK = "try:\n import _fast\nexcept ImportError:\n import demo.use"


def contents(folder, files):
    file = wheel(folder, {"demo/__init__.py": "", **files})
    with zipfile.ZipFile(file) as packed:
        packed.extractall(folder / "site")
    return Contents(read_installable(file), folder / "site")


def severity(folder, files, raised=LOST, module="demo.use", at_once=(), **known):
    own = contents(folder, {f"{module.replace('.', '/')}.py": "", **files})
    step = next(step for step in own.steps if step.module == module)
    return Diagnosis(own, Machine(), (), at_once, **known).of(Attempt(step, [raised])).severity


@pytest.mark.parametrize("name", ["hippocampus", "windows", "mac", "cuda", "t_test", "test_t", "tests", "examples.a"])
def test_no_name_excuses_a_lost_module(tmp_path, name):
    assert severity(tmp_path, {}, LOST._replace(lacking=f"demo.{name}_lost"), f"demo.{name}") == "error"


def test_only_folders_of_tests_and_main_modules_are_left_out(tmp_path):
    files = dict.fromkeys(["demo/tests/a.py", "tests/__init__.py", "demo/__main__.py", "demo/latest/a.py"], "")
    assert [step.module for step in contents(tmp_path, files).steps] == ["demo", "demo.latest.a"]


@pytest.mark.parametrize(
    ("files", "known", "expected"),
    [
        ({"demo/__init__.py": ON_DEMAND}, {}, "warning"),
        ({"demo/__init__.py": ON_DEMAND, "demo/other.py": "from demo.use import x"}, {}, "error"),
        ({"demo/sub/__init__.py": ON_DEMAND}, {}, "error"),
        ({"demo/__init__.py": AS_FALLBACK}, {}, "warning"),
        ({"demo/__init__.py": AS_FALLBACK}, {"at_once": ["demo.use"]}, "error"),
        ({"demo/__init__.py": AS_FALLBACK}, {"at_once": ["demo.use"], "has_variants": True}, "warning"),
        ({"demo/use.py": "try:\n from ._native import *\nexcept ImportError:\n raise"}, {}, "warning"),
        ({"demo/__init__.py": ON_DEMAND}, {"worked_before": True}, "error"),
    ],
)
def test_the_packages_own_guards_lower_a_lost_module_to_a_warning(tmp_path, files, known, expected):
    assert severity(tmp_path, files, **known) == expected


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([("manylinux_2_17_x86_64", "1.0+cu129")], "note"),
        ([("win_amd64", "1.0")], "warning"),
        ([("win_amd64", "1.0"), ("macosx_11_0_arm64", "1.0")], "error"),
        ([("manylinux_2_17_aarch64", "1.0"), ("manylinux_2_17_x86_64", "1.0+cu129")], "error"),
    ],
)
def test_another_wheel_of_the_release_can_show_whom_a_module_is_for(tmp_path, others, expected):
    members = {"demo/use.py": "", "demo/_native.abi3.so": ""}
    relatives = [wheel(tmp_path, members, tag, version=version) for tag, version in others]
    assert severity(tmp_path, {}, relatives=relatives) == expected


def test_only_the_loader_can_tell_that_a_gpu_is_missing(tmp_path):
    said = Raised("RuntimeError", "Found no NVIDIA driver on your system", None, [])
    loader = Raised("ImportError", "libcuda.so.1: cannot open shared object file: No such file", "_c", [])
    assert [severity(Path(tmp_path, r.kind), {}, r, "other") for r in (said, loader)] == ["error", "note"]
    assert [lacks_a_gpu_driver(raised.text) for raised in (said, loader)] == [False, True]
