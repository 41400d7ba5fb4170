"""Each rule, on facts that are built by hand. The tests beside this one have real toolchains make the faults."""

import pytest

import shipway
from fakes import binary, nuget_facts, severities, wheel_facts
from shipway.inspect.facts import DeviceCode, GpuTarget, ManagedCode, NativeCode, PInvoke, Symbols
from support import pipeline

pytestmark = pytest.mark.quick
ERROR, WARNING, NOTE = ["error"], ["warning"], ["note"]


@pytest.fixture
def release(tmp_path):
    text = "variants: {cpu: {}, gpu: {accelerator: cuda, architectures: 86}}\nexternal: libgiven*\n"
    return shipway.load(pipeline(tmp_path, text + "publish: {pypi: {repository: pypi}}")).release


@pytest.mark.parametrize(
    ("verdict", "strict", "expected"),
    [
        ("optimized", True, []),
        ("unoptimized", False, ERROR),
        ("mixed", False, ERROR),
        ("unknown", False, ["note"]),
        ("unknown", True, ERROR),
    ],
)
def test_native_optimized(verdict, strict, expected):
    assert (
        severities("native-optimized", wheel_facts(binary(native=NativeCode(verdict, ""))), strict=strict) == expected
    )


@pytest.mark.parametrize(
    ("verdict", "runs_code", "expected"),
    [("optimized", True, []), ("unoptimized", True, ERROR), ("unoptimized", False, NOTE)],
)
def test_managed_optimized(verdict, runs_code, expected):
    assembly = binary("lib/A.dll", "pe", "anycpu", native=None, managed=ManagedCode(verdict, "", runs_code))
    assert severities("managed-optimized", nuget_facts(assembly)) == expected


@pytest.mark.parametrize(("verdict", "expected"), [("optimized", []), ("mixed", ERROR), ("unknown", WARNING)])
def test_device_optimized(verdict, expected):
    assert (
        severities("device-optimized", wheel_facts(binary(device=DeviceCode(verdict, "", causes=("-G",))))) == expected
    )


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"needs": ["ucrtbased.dll"]}, ERROR),
        ({"needs": ["python311_d.dll"]}, ERROR),
        ({"needs": ["libasan.so.8"]}, ERROR),
        ({"imports": ["__ubsan_handle_add_overflow"]}, ERROR),
        ({"needs": ["ucrtbase.dll", "libasound.so.2"]}, []),
    ],
)
def test_debug_runtime(facts, expected):
    assert severities("debug-runtime", wheel_facts(binary(**facts))) == expected


@pytest.mark.parametrize(
    ("format", "arch", "tag", "expected"),
    [
        ("elf", "x86_64", "manylinux_2_17_x86_64", []),
        ("elf", "x86_64", "manylinux_2_17_aarch64", ERROR),
        ("elf", "x86_64", "win_amd64", ERROR),
        ("pe", "x86", "win32", []),
        ("macho", "aarch64", "macosx_11_0_universal2", WARNING),
    ],
)
def test_platform_arch(format, arch, tag, expected):
    assert severities("platform-arch", wheel_facts(binary(format=format, arch=arch), tag=tag)) == expected


@pytest.mark.parametrize(
    ("facts", "tag", "expected"),
    [
        ({"linkage": {"glibc": (2, 17)}}, "manylinux2014_x86_64", []),
        ({"linkage": {"glibc": (2, 18)}}, "manylinux2014_x86_64", ERROR),
        ({"linkage": {"libstdcxx": (3, 4, 30)}}, "manylinux_2_28_x86_64", WARNING),
        ({"needs": ["libc.so.6"]}, "musllinux_1_2_x86_64", ERROR),
        ({"format": "macho", "linkage": {"macos": (11, 0)}}, "macosx_10_9_x86_64", ERROR),
        ({"format": "macho", "linkage": {"macos": (13, 3)}}, "macosx_13_0_x86_64", WARNING),
    ],
)
def test_platform_floor(facts, tag, expected):
    assert severities("platform-floor", wheel_facts(binary(**facts), tag=tag)) == expected


@pytest.mark.parametrize(
    ("need", "search_paths", "expected"),
    [
        ("libm.so.6", (), []),
        ("libgiven.so", (), []),
        ("libgone.so", (), ERROR),
        ("libown.so", (), ERROR),
        ("libown.so", ("$ORIGIN/../libs",), []),
    ],
)
def test_missing_library(release, need, search_paths, expected):
    package = wheel_facts(binary(needs=[need], linkage={"search_paths": search_paths}), binary("libs/libown.so"))
    assert severities("missing-library", package, release=release) == expected


@pytest.mark.parametrize(("exports", "expected"), [(["run"], []), (["runs", "prerun"], ERROR)])
def test_native_exports(exports, expected):
    wrapper = ManagedCode("optimized", "", True, pinvokes=(PInvoke("core", "run", "A.Run", False, False),))
    assembly = binary("lib/net8.0/A.dll", "pe", "anycpu", native=None, managed=wrapper)
    package = nuget_facts(assembly, binary("runtimes/linux-x64/native/libcore.so", exports=exports))
    assert severities("native-exports", package) == expected


@pytest.mark.parametrize(
    ("needs", "requires", "expected"),
    [
        ([], ["numpy"], []),
        (["libcudart.so.12"], [], ERROR),
        ([], ["nvidia-cublas-cu12"], ERROR),
        ([], ['cupy-cuda12x; extra == "a"'], []),
    ],
)
def test_cpu_only(release, needs, requires, expected):
    assert severities("cpu-only", wheel_facts(binary(needs=needs), requires=requires), release=release) == expected


@pytest.mark.parametrize(
    ("number", "ptx", "expected"), [(80, False, []), (75, True, []), (75, False, ERROR), (89, False, ERROR)]
)
def test_gpu_coverage(release, number, ptx, expected):
    device = DeviceCode("optimized", "", (GpuTarget(number, "", ptx),))
    assert severities("gpu-coverage", wheel_facts(binary(device=device), name="demo-gpu"), release=release) == expected


@pytest.mark.parametrize(("path", "expected"), [("demo/a.so", ERROR), ("demo.libs/liba-0123abcd.so", [])])
def test_symbols(release, path, expected):
    assert severities("symbols", wheel_facts(binary(path, symbols=Symbols(embedded=True))), release=release) == expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, []),
        ({"version": "1.0+cpu"}, ERROR),
        ({"tag": "linux_x86_64"}, ERROR),
        ({"requires": ["a @ file:///a"]}, ERROR),
    ],
)
def test_index_ready(release, facts, expected):
    assert severities("index-ready", wheel_facts(binary(), **facts), release=release) == expected


@pytest.mark.parametrize(("pythons", "errors"), [(["cp312-cp312"], 0), ([], 1), (["cp311-cp311"], 2)])
def test_release_complete(tmp_path, pythons, errors):
    plan = shipway.plan(pipeline(tmp_path, "python: 3.12\nplatforms: linux-x86_64\nsdist: false"))
    wheels = [wheel_facts(binary(), python=python) for python in pythons]
    assert severities("release-complete", *wheels, release=plan.release, whole=plan) == ERROR * errors
