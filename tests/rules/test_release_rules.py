"""symbols, index-ready, release-complete, and waivers."""

from datetime import date

import pytest

import shipway
from shipway.inspect.artifacts import inspect_files
from shipway.rules.gate import GateOptions, judge
from support import (
    SOURCES,
    archive,
    cli,
    findings,
    library,
    many_functions,
    need_linux,
    nupkg,
    pipeline,
    run,
    wheel,
    write,
)


def with_debug_info(file, level="-O2"):
    run(need_linux("gcc"), "-shared", "-fPIC", level, "-g", "-Wl,--build-id", SOURCES / "three.c", "-o", file)
    run(need_linux("strip"), file, "-o", file.with_suffix(".stripped"))
    return file, file.with_suffix(".stripped")


def test_release_ships_no_debug_info(tmp_path):
    package = wheel(tmp_path, {"a.so": with_debug_info(tmp_path / "a.so")[0]})
    assert shipway.check(package).ok
    assert "Release ships no debug info" in findings(package, "symbols", pipeline=pipeline(tmp_path))[0].message
    assert shipway.check(package, pipeline=pipeline(tmp_path, "symbols: inside", "RelWithDebInfo")).findings == ()


def test_relwithdebinfo_needs_the_symbols_of_this_very_build(tmp_path):
    file = pipeline(tmp_path, configuration="RelWithDebInfo")
    (right, stripped), (other, _) = with_debug_info(tmp_path / "a.so"), with_debug_info(tmp_path / "b.so", "-O1")
    package = wheel(tmp_path, {"a.so": stripped})
    assert (
        shipway.check([package, archive(tmp_path / "a.symbols.zip", {"a.debug": right})], pipeline=file).findings == ()
    )
    wrong = findings([package, archive(tmp_path / "b.symbols.zip", {"a.debug": other})], "symbols", pipeline=file)
    assert [finding.path for finding in wrong] == ["a.so", "a.debug"]
    assert len(findings(package, "symbols", "warning", pipeline=file)) == 1


def test_the_symbols_beside_a_package_show_one_small_unoptimized_source_file(tmp_path):
    write(tmp_path, {"big.c": many_functions("big", 40), "small.c": many_functions("small", 1)})
    for name, level in (("big.c", "-O2"), ("small.c", "-O0")):
        run(need_linux("gcc"), "-c", "-fPIC", "-g", level, name, cwd=tmp_path)
    run("gcc", "-shared", "-Wl,--build-id", "big.o", "small.o", "-o", "a.debug", cwd=tmp_path)
    run(need_linux("strip"), "a.debug", "-o", "a.so", cwd=tmp_path)
    other, other_stripped = with_debug_info(tmp_path / "b.so")
    package = wheel(tmp_path, {"a.so": tmp_path / "a.so", "b.so": other_stripped})
    symbols = archive(tmp_path / "a.symbols.zip", {"a.debug": tmp_path / "a.debug", "b.debug": other})
    (finding,) = findings([package, symbols], "native-optimized")
    assert (finding.artifact, finding.path) == (package.name, "a.so")
    assert "small.c" in finding.full_message


def test_a_debug_pipeline_expects_unoptimized_code(tmp_path):
    package = wheel(tmp_path, {"a.so": with_debug_info(tmp_path / "a.so", "-O0")[0]})
    result = shipway.check(package, pipeline=pipeline(tmp_path, configuration="Debug"))
    assert (result.ok, result.binaries[0].verdict) == (True, "unoptimized")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tag": "linux_x86_64"}, "the tag linux_x86_64"),
        ({"tag": "macosx_13_3_arm64"}, "the tag macosx_13_3_arm64"),
        ({"version": "1.0+cpu"}, "no local version"),
        ({"requires": ["x @ http://localhost/x.zip"]}, "the requirement"),
        ({"core": "Metadata-Version: 2.1\nClassifier: Topic :: Nothing"}, 'no classifier "Topic :: Nothing"'),
        ({"core": "Metadata-Version: 2.1\nClassifier: Natural Language :: Ukranian"}, "is deprecated"),
        ({"core": "Metadata-Version: 2.1\nClassifier: Private :: Do Not Upload"}, "keeps it off PyPI"),
        ({"core": f"Metadata-Version: 2.1\nSummary: {'é' * 513}"}, "has 513 characters"),
        ({"core": f"Metadata-Version: 2.1\nProject-URL: {'x' * 33}, http://localhost/"}, "longer than 32"),
        ({"core": "Metadata-Version: 2.4\nLicense-File: COPYING"}, "it lacks COPYING"),
        ({"core": "Metadata-Version: 2.4\nLicense: MIT\nLicense-Expression: MIT"}, "both License and"),
        ({"name": "Demo"}, "has to begin with demo-"),
    ],
)
def test_what_pypi_refuses_applies_to_pypi_alone(tmp_path, options, cause):
    package = wheel(tmp_path, {"a.py": ""}, **options)
    (finding,) = findings(
        package, "index-ready", pipeline=pipeline(tmp_path, "publish: {pypi: {repository: testpypi}}")
    )
    assert cause in finding.message
    assert shipway.check(package, pipeline=pipeline(tmp_path, "publish: {pypi: {repository: own}}")).ok


@pytest.mark.quick
def test_what_pypi_takes_at_the_edge_and_a_ratio_that_it_does_not(tmp_path):
    file = pipeline(tmp_path, "publish: {pypi: {repository: testpypi}}")
    core = f"Metadata-Version: 2.4\nSummary: {'é' * 512}\nLicense-File: a/COPYING\nClassifier: Typing :: Typed"
    assert shipway.check(wheel(tmp_path, {"demo-1.0.dist-info/licenses/a/COPYING": ""}, core=core), pipeline=file).ok
    assert shipway.check(wheel(tmp_path, {}, core="Metadata-Version: 2.1\nLicense-File: COPYING"), pipeline=file).ok
    (finding,) = findings(wheel(tmp_path, {"zeros": bytes(65 << 20)}), "index-ready", pipeline=file)
    assert "more than 50 times" in finding.message


def test_any_index_refuses_a_wrong_name_and_a_file_past_its_limit(tmp_path):
    file = pipeline(tmp_path, "publish: {pypi: {repository: own, max-file-size: 100B}}")
    renamed = wheel(tmp_path, {"a.py": ""}).rename(tmp_path / "demo-2.0-py3-none-any.whl")
    assert [finding.symbol for finding in findings(renamed, "index-ready", pipeline=file)] == ["metadata", "size"]


def test_a_whole_release_has_each_package_once_at_one_version(tmp_path):
    text = (
        "abi: abi3\npython: 3.11\nsdist: false\nplatforms: [linux-x86_64, windows-x86_64]\ndotnet: {project: X.csproj}"
    )
    plan = shipway.plan(pipeline(write(tmp_path, {"X.csproj": "<Project/>"}), text))

    def faults(*files):
        found = judge(inspect_files(files), GateOptions(release=plan.release, whole=plan)).findings
        return [
            f"{finding.severity}: {finding.full_message}" for finding in found if finding.rule == "release-complete"
        ]

    code, managed = {"a.py": ""}, nupkg(tmp_path, "X.Managed", {})
    linux, windows = wheel(tmp_path, code), wheel(tmp_path, code, "win_amd64")
    assert faults(linux, windows, managed) == []
    assert "Nothing fills the cell cpu-windows-x86_64-cp311" in faults(linux, managed)[0]
    assert "filled twice" in faults(linux, windows, managed, wheel(tmp_path, code, "manylinux_2_28_x86_64"))[0]
    assert "fills no cell" in faults(linux, windows, managed, wheel(tmp_path, code, "win32"))[0]
    assert "has version 1.0.1" in faults(linux, windows, nupkg(tmp_path, "X.Managed", {}, "1.0.1"))[0]
    assert "does not hold" in faults(wheel(tmp_path, code, requires=["demo[x]==2"]), windows, managed)[0]
    empty = "This wheel holds nothing but its metadata."
    assert faults(wheel(tmp_path, {}), windows, managed) == [f"error: {empty}"]
    assert faults(wheel(tmp_path, {}, requires=["other"]), windows, managed) == [f"warning: {empty}"]


@pytest.fixture
def slow_wheel(tmp_path):
    slow = library(tmp_path / "slow.so", flags=["-O0"])
    return wheel(tmp_path, {"demo/libvendor.so": slow, "demo/own.so": slow})


def test_a_waived_finding_stays_visible_and_hides_no_other(tmp_path, slow_wheel):
    write(
        tmp_path, {"w.yml": 'waivers: {rule: native-optimized, path: "*/libvendor*", reason: Prebuilt by the vendor}'}
    )
    report = cli("check", slow_wheel, "--waivers", tmp_path / "w.yml", status=1).stdout
    assert f"error[native-optimized]  {slow_wheel.name}: demo/own.so" in report
    assert f"waived[native-optimized]  {slow_wheel.name}: demo/libvendor.so" in report
    assert "waived: Prebuilt by the vendor" in report


@pytest.mark.parametrize(("today", "ok"), [(date(2027, 6, 30), True), (date(2027, 7, 1), False)])
def test_a_waiver_applies_through_its_last_day(tmp_path, slow_wheel, today, ok):
    release = shipway.load(
        pipeline(tmp_path, "waivers: {rule: native-optimized, reason: r, expires: 2027-06-30}")
    ).release
    outcome = judge(inspect_files([slow_wheel]), GateOptions(release=release, today=today))
    assert outcome.ok == ok
    assert any("expired on 2027-06-30" in finding.message for finding in outcome.findings) != ok


def test_a_waiver_that_matches_nothing_is_reported(tmp_path, slow_wheel):
    file = pipeline(tmp_path, "waivers: {rule: native-optimized, platform: windows-*, reason: r}")
    result = shipway.check(slow_wheel, pipeline=file)
    assert [finding.severity for finding in result.findings] == ["error", "error", "warning"]
    assert "matches nothing" in result.findings[-1].message


def test_a_damaged_member_can_be_waived_but_a_damaged_file_cannot(tmp_path):
    file = pipeline(tmp_path, "waivers: [{rule: readable, path: '*', reason: test data}, {rule: readable, reason: r}]")
    package = wheel(tmp_path, {"demo/tests/broken.so": b"\x7fELF"})
    assert shipway.check(package, pipeline=file).ok
    package.write_bytes(package.read_bytes()[:-30])
    assert shipway.check(package, pipeline=file).exit_status == 2
