"""package-valid and regression."""

import shutil
from dataclasses import replace

import pytest

import shipway
from fakes import binary, nuget_facts, severities, wheel_facts
from shipway.inspect.facts import CpuFacts, CpuUse, DeviceCode, GpuTarget
from shipway.rules.gate import GateOptions, judge
from support import archive, cli, cli_json, findings, members, nupkg, pipeline, wheel, write

pytestmark = pytest.mark.quick
INFO = "demo-1.0.dist-info"


def cases(file, severity="error"):
    return [(finding.symbol, finding.path) for finding in findings(file, "package-valid", severity)]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({}, []),
        ({f"{INFO}/RECORD.jws": "signed", "demo/": ""}, []),
        ({"demo/a.py": "x = 2"}, [("RECORD", "demo/a.py")]),
        ({"demo/new.py": ""}, [("RECORD", "demo/new.py")]),
        ({"demo/a.py": None}, [("RECORD", "demo/a.py")]),
        ({f"{INFO}/RECORD": None}, [("layout", None)]),
        ({f"{INFO}/RECORD": b"\xff"}, [("RECORD", None)]),
        ({"other-1.0.dist-info/METADATA": ""}, [("layout", None)]),
    ],
)
def test_a_wheel_that_was_edited(tmp_path, edit, expected):
    file = wheel(tmp_path, {"demo/a.py": "x = 1"})
    archive(file, {name: data for name, data in (members(file) | edit).items() if data is not None})
    assert cases(file) == expected


@pytest.mark.parametrize("path", ["../a.py", "/etc/a", "C:/a", "demo-1.0.data/lib/a.py"])
def test_paths_that_installers_refuse(tmp_path, path):
    assert cases(wheel(tmp_path, {path: ""})) == [("layout", path)]


@pytest.mark.parametrize("path", ["../a.txt", "/etc/a", "C:/a"])
def test_paths_that_leave_a_nuget_package(tmp_path, path):
    assert [finding.path for finding in findings(nupkg(tmp_path, "Demo", {path: ""}), "package-valid")] == [path]


@pytest.mark.parametrize(
    ("old", "new", "errors", "warnings"),
    [
        (".whl", " (1).whl", [], []),
        ("1.0", "1.0.0", [], []),
        ("1.0", "1.1", ["name"], []),
        ("demo", "other", ["name", "name"], []),
        ("x86_64", "aarch64", ["tags"], []),
        ("2_17", "2_28", [], ["tags"]),
    ],
)
def test_a_wheel_that_was_renamed(tmp_path, old, new, errors, warnings):
    file = wheel(tmp_path, {"demo/a.py": ""})
    file = file.rename(file.with_name(file.name.replace(old, new)))
    assert ([case for case, _ in cases(file)], [case for case, _ in cases(file, "warning")]) == (errors, warnings)


def test_a_requirement_that_pip_refuses(tmp_path):
    assert cases(wheel(tmp_path, {"a.py": ""}, requires=["torch (>=1.8.*)"])) == [("metadata", None)]


def module(name, **facts):
    return binary(f"demo/{name}.so", exports=[f"PyInit_{name}"], **facts)


def kernels(*numbers):
    return binary("demo/libk.so", device=DeviceCode("optimized", "", tuple(GpuTarget(n, "", False) for n in numbers)))


def losses(old, new):
    outcome = judge(new, GateOptions(previous=[replace(artifact, file="old" / artifact.file) for artifact in old]))
    return [finding.symbol for finding in outcome.findings if finding.rule == "regression"]


AVX = CpuFacts((CpuUse("avx", "throughout", ""),))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([wheel_facts(module("a"))], [wheel_facts(module("a"), module("b"))], []),
        ([wheel_facts(module("a"), module("b"))], [wheel_facts(module("a"))], ["demo/b"]),
        ([wheel_facts(), wheel_facts(tag="win_amd64")], [wheel_facts()], ["windows-x86_64"]),
        ([wheel_facts(tag="macosx_11_0_universal2")], [wheel_facts(tag="macosx_11_0_arm64")], ["macos-x86_64"]),
        ([wheel_facts(), wheel_facts(python="cp312-cp312")], [wheel_facts()], ["cp312"]),
        ([wheel_facts(), wheel_facts(python="cp312-cp312")], [wheel_facts(python="cp311-abi3")], []),
        ([wheel_facts(python="cp315-cp315t")], [wheel_facts(python="cp315-abi3t")], []),
        ([wheel_facts(python="cp315-cp315t")], [wheel_facts(python="cp315-abi3")], ["cp315t"]),
        ([wheel_facts(), wheel_facts(name="demo-gpu")], [wheel_facts()], ["demo-gpu"]),
        ([wheel_facts()], [wheel_facts(tag="manylinux_2_28_x86_64")], ["floor"]),
        ([wheel_facts(tag="manylinux_2_28_x86_64")], [wheel_facts()], []),
        ([wheel_facts(module("a", cpu=CpuFacts()))], [wheel_facts(module("a", cpu=AVX))], ["processor"]),
        ([wheel_facts(binary(exports=["f", "g", "_Z1hv"]))], [wheel_facts(binary(exports=["f"]))], ["g"]),
        ([wheel_facts(kernels(70, 80, 86))], [wheel_facts(kernels(80))], ["sm_70"]),
        ([replace(wheel_facts(), size=10**6)], [replace(wheel_facts(), size=2 * 10**6)], ["size"]),
        ([wheel_facts(module("a"), version="0.8"), wheel_facts(version="0.9")], [wheel_facts()], []),
        (
            [nuget_facts(binary("runtimes/linux-x64/native/a.so"), binary("runtimes/linux-arm64/native/a.so"))],
            [nuget_facts(binary("runtimes/linux-x64/native/a.so"))],
            ["linux-arm64"],
        ),
    ],
)
def test_what_is_lost_since_the_previous_release(old, new, expected):
    assert losses(old, new) == expected


def test_siblings():
    def release(*on_windows):
        others = (wheel_facts(module("a"), module("b"), python=tag) for tag in ("cp311-cp311", "cp312-cp312"))
        return [*others, wheel_facts(*(module(name, format="pe") for name in on_windows), tag="win_amd64")]

    assert severities("regression", *release("a")) == ["warning"]
    assert severities("regression", *release("a"), strict=True) == ["error"]
    assert severities("regression", *release("a", "b_windows")) == []
    assert losses(release("a"), release("a")) == []


def test_the_command_and_its_reports(tmp_path):
    for tag in ("win_amd64", "manylinux_2_17_x86_64"):
        wheel(tmp_path / "old", {"a.py": ""}, tag, version="0.9")
    check = ("check", wheel(tmp_path / "new", {"a.py": ""}), "--previous", tmp_path / "old")
    assert "Changes since 0.9" in cli(*check).stdout
    assert "| **platform** (lost) | windows\\-x86\\_64 |" in cli(*check, "--format", "markdown").stdout
    assert [(c["what"], c["loss"]) for c in cli_json(*check, "--strict", status=1)["changes"]] == [("platform", True)]
    waived = pipeline(tmp_path, "waivers: [{rule: regression, platform: windows-*, reason: dropped}]")
    result = shipway.check(tmp_path / "new", pipeline=waived, previous=tmp_path / "old")
    assert [finding.waived for finding in result.findings if finding.rule == "regression"] == ["dropped"]
    assert 'id="changes"' in result.render("html")
    assert not findings(tmp_path / "new", "regression", "warning", pipeline=waived)


def test_a_previous_release_that_cannot_be_compared_is_refused(tmp_path):
    new = wheel(tmp_path / "new", {"a.py": ""})
    (tmp_path / "empty").mkdir()
    wheel(tmp_path / "other", {"a.py": ""}, name="other")
    for name, cause in (("absent", "cannot be compared"), ("empty", "has no wheel"), ("other", "It has other")):
        assert cause in cli("check", new, "--previous", tmp_path / name, status=2).stderr


@pytest.mark.quick
def test_a_git_lfs_pointer_in_place_of_data(tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0a' * 32}\nsize 12345\n"
    data = {
        "demo/model.bin": pointer,
        "demo/crlf.bin": pointer.replace("\n", "\r\n"),
        "demo/about.txt": f"See:\n{pointer}",
    }
    for package in (wheel(tmp_path, data, "any", python="py3-none"), nupkg(tmp_path, "Demo", data)):
        found = findings(package, "package-valid")
        assert [(finding.path, "Git LFS" in finding.message) for finding in found] == [
            ("demo/crlf.bin", True),
            ("demo/model.bin", True),
        ]
    write(tmp_path / "demo-1.0", data | {"PKG-INFO": "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"})
    sdist = shutil.make_archive(tmp_path / "demo-1.0", "gztar", tmp_path, "demo-1.0")
    assert len(findings(sdist, "package-valid", "warning")) == 2
