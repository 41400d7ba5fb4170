"""The trials that apply to some wheels only: free-threaded, large-pages, neighbours and fips."""

import pytest

import shipway
from shipway.builders.selection import Choice
from shipway.machines.installable import read_installable
from shipway.release.proving.forecast import obstacles_to_testing
from shipway.trials.run import planned
from shipway.trials.subject import Asked, Subject
from support import from_conda_forge, library, need, need_linux, pipeline, wheel
from tried import found, statuses, tried

LINUX = "manylinux_2_17_x86_64"
# It needs no Python.h, so that any Python loads it. A free-threaded one then turns the GIL on.
SINGLE_PHASE = """
void *PyModule_Create2(void *, int);
static struct { void *head[7]; const char *name, *doc; long size; void *rest[5]; } module = {{0}, "_c", 0, -1};
void *PyInit__c(void) { return PyModule_Create2(&module, 1013); }
"""
OWN_RUNTIME = '#include <sstream>\nextern "C" int f() { std::stringstream text; text << 1; return text.get(); }'


@pytest.mark.quick
@pytest.mark.parametrize(
    ("tag", "member", "due"),
    [
        ("py3-none-any", "demo.py", ""),
        ("cp311-abi3-win_amd64", "demo.pyd", ""),
        ("cp314-cp314t-win_amd64", "demo.pyd", "free-threaded3.14t"),
        ("cp314-none-macosx_11_0_arm64", "demo.so", "free-threaded3.14t"),
        ("py314-none-win_amd64", "demo.pyd", "free-threaded3.14t free-threaded3.15t"),
        ("cp311-abi3-manylinux_2_28_aarch64", "demo.so", "large-pages"),
        (f"cp311-abi3-{LINUX}", "demo.libs/libcrypto-1a2b.so.3", "fips"),
    ],
)
def test_each_applies_only_to_some_wheels(tmp_path, tag, member, due):
    python, _, platform = tag.rpartition("-")
    subject = Subject(read_installable(wheel(tmp_path, {member: ""}, platform, python=python)), "", (), Asked())
    results = planned(subject, ["free-threaded", "large-pages", "fips"])
    assert [result.trial + result.part for _, result in results] == due.split()


def test_the_plan_says_which_of_them_lack_a_tool(tmp_path, monkeypatch):
    need_linux()
    plan = shipway.plan(
        pipeline(tmp_path, "platforms: [linux-x86_64, linux-aarch64]\ntrials: [neighbours, large-pages]")
    )
    monkeypatch.setattr("shipway.host.tools.which", lambda *_, **__: None)
    intel, arm, _ = obstacles_to_testing(plan, {cell.id: Choice("cross") for cell in plan.cells}).values()
    assert "apt install g++" in str(intel)
    assert "apt install qemu-user-static" in str(arm)


def test_an_extension_that_turns_the_gil_on_is_a_warning(tmp_path):
    need_linux()
    from_conda_forge("python-freethreading=3.14", "python")
    members = {"demo/__init__.py": "", "demo/_c.so": library(tmp_path / "_c.so", SINGLE_PHASE)}
    (warning,) = tried(wheel(tmp_path, members, python="cp314-cp314t"), "--only=free-threaded")["findings"]
    assert (warning["severity"], warning["symbol"]) == ("warning", "demo._c")
    assert "turns the GIL back on" in warning["message"]


def test_an_aarch64_wheel_has_to_import_with_large_pages(tmp_path):
    need_linux("qemu-aarch64-static")
    code = "import os\nif os.sysconf('SC_PAGE_SIZE') != 4096: raise RuntimeError('unsupported page size')"
    file = wheel(tmp_path, {"demo.py": code}, "manylinux_2_17_aarch64")
    report = tried(file, "--only=oldest-machine,large-pages", status=1)
    assert statuses(report) == {"oldest-machine": "passed", "large-pages": "failed"}
    assert "fails on aarch64 with 64 KiB pages: RuntimeError" in found(report, "error")[0]["message"]


def test_an_exported_runtime_is_tried_beside_another_library_and_openssl_in_fips_mode(tmp_path):
    need_linux()
    runtime = library(tmp_path / "own.so", OWN_RUNTIME, ["-static-libstdc++"], [need("g++")], ".cpp")
    # Whether two runtimes clash depends on their versions, so this package fails whenever it has the neighbour.
    code = """import os
if "neighbour" in open("/proc/self/maps").read() or os.environ.get("OPENSSL_FORCE_FIPS_MODE"): os.abort()"""
    members = {"demo/__init__.py": code, "demo.libs/libown.so.1": runtime, "demo.libs/libcrypto-1a2b.so.3": ""}
    report = tried(wheel(tmp_path, members), "--only=neighbours,fips", status=1)
    error, warning = (finding["message"] for finding in report["findings"])
    assert "when a C++ library is loaded before it" in error
    assert "exported by demo.libs/libown.so.1" in error
    assert "fails in FIPS mode" in warning
    assert [finding["severity"] for finding in report["findings"]] == ["error", "warning"]
