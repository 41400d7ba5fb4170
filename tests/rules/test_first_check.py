"""What a maintainer's first `shipway check` reports: only what matters, once for each cause, in readable words."""

from dataclasses import replace

import pytest

from fakes import binary, nuget_facts, wheel_facts
from shipway.inspect.demangling import function_name, readable
from shipway.inspect.facts import DeviceCode, GpuTarget, Layout, ManagedCode, NativeCode, Problem, Wanted
from shipway.inspect.names import NameTable
from shipway.pipeline.model.checks import Waiver
from shipway.report.grouping import change_title
from shipway.rules.gate import GateOptions, judge

pytestmark = pytest.mark.quick
TORCH = ["libtorch_cpu.so", "libc10.so", "libcudart.so.12"]


def found(rule, *artifacts, **options):
    return [finding for finding in judge(artifacts, GateOptions(**options)).findings if finding.rule == rule]


def module(name="a", **facts):
    return binary(f"demo/{name}.so", exports=[f"PyInit_{name}"], **facts)


def with_files(artifact, *paths, executable=()):
    return replace(artifact, members=(*artifact.members, *paths), executable_members=frozenset(executable))


@pytest.mark.parametrize(
    ("needs", "requires", "expected"),
    [
        (TORCH, ["torch>=2"], []),
        (TORCH, [], ["the libraries of torch", "the libraries of CUDA"]),
        (["libcudart.so.12", "libcuda.so.1"], ["nvidia-cuda-runtime-cu12"], []),
        (["libcudart.so.12"], ["nvidia-cuda-runtime-cu12; extra == 'cuda'"], ["the libraries of CUDA"]),
        (["libtvm_ffi.so", "libmkl_rt.so.2", "libarrow.so.1700"], ["apache-tvm-ffi", "mkl", "pyarrow"], []),
        (["libzmq.so.5", "libffi.so.8"], ["pyzmq", "apache-tvm-ffi"], ["libffi.so.8", "libzmq.so.5"]),
    ],
)
def test_a_library_that_a_dependency_supplies_is_not_missing_and_a_cause_is_one_finding(needs, requires, expected):
    wheel = wheel_facts(module("a", needs=needs), module("b", needs=needs), requires=requires)
    subjects = [f.message.removeprefix("This needs ").partition(",")[0] for f in found("missing-library", wheel)]
    assert subjects == expected


def test_a_waiver_still_names_one_library_of_a_merged_finding():
    wheel = wheel_facts(module(needs=["libcudart.so.12", "libcublas.so.12", "libcufft.so.11"]))
    waiver = Waiver(rule="missing-library", symbol="libcufft*", reason="known")
    left, waived = found("missing-library", wheel, waivers=[waiver])
    assert (left.detail, waived.symbol) == ("Libraries: libcublas.so.12, libcudart.so.12.", "libcufft.so.11")


@pytest.mark.parametrize(("folder", "severity"), [("/home/ci/build/lib", "error"), ("/usr/lib64", "warning")])
def test_a_search_path_of_the_build_machine_is_no_way_to_a_library(folder, severity):
    wheel = wheel_facts(module(needs=["libhelp.so"], linkage={"search_paths": (folder,)}))
    assert [finding.severity for finding in found("missing-library", wheel)] == [severity]


def test_who_brings_the_visual_cpp_runtime():
    def dll(path, *needs):
        return binary(path, "pe", needs=needs)

    assert not found("missing-library", wheel_facts(dll("a.pyd", "VCRUNTIME140.dll"), tag="win_amd64"))
    old = wheel_facts(dll("a.pyd", "python27.dll", "MSVCR90.dll"), tag="win_amd64", python="cp27-cp27m")
    assert not found("missing-library", old)
    (finding,) = found("missing-library", nuget_facts(dll("runtimes/win-x64/native/a.dll", "VCRUNTIME140.dll")))
    assert (finding.severity, finding.symbol) == ("warning", "VCRUNTIME140.dll")


@pytest.mark.parametrize(
    ("symbol", "tag", "needs", "fails"),
    [
        ("_ZSt21ios_base_library_initv", "2_28", ["libstdc++.so.6", "libother.so"], True),
        ("_ZSt21ios_base_library_initv", "2_39", ["libstdc++.so.6"], False),
        ("_ZSt21ios_base_library_initv", "2_28", ["libstdc++.so.6", "libc10.so"], False),
        ("__isoc23_strtol", "2_28", ["libc10.so"], True),
        ("getrandom", "2_17", [], True),
        ("getrandom", "2_28", [], False),
        ("pthread_create", "2_17", [], False),
    ],
)
def test_a_runtime_symbol_without_a_version_has_to_be_in_the_oldest_runtime(symbol, tag, needs, fails):
    user = module(needs=needs, linkage={"wanted": (Wanted(None, NameTable.of([symbol])),)})
    findings = found("undefined-symbol", wheel_facts(user, tag=f"manylinux_{tag}_x86_64", requires=["other"]))
    assert [(f.severity, f.symbol) for f in findings] == [("error", symbol)] * fails
    assert all(readable(symbol) in finding.detail for finding in findings)


@pytest.mark.parametrize(
    ("python", "suffix", "imports"),
    [
        ("cp311-abi3", ".abi3t.so", False),
        ("cp311-abi3", ".abi3-x86_64-linux-gnu.so", False),
        ("cp315-abi3", ".abi3-x86_64-linux-gnu.so", True),
        ("cp315-abi3", ".abi3-aarch64-linux-gnu.so", False),
        ("cp315-abi3.abi3t", ".abi3t-x86_64-linux-gnu.so", True),
        ("cp315-abi3.abi3t", ".abi3.so", False),
        ("cp315-cp315", ".abi3t.so", True),
    ],
)
def test_the_suffixes_of_the_stable_abi(python, suffix, imports):
    wheel = wheel_facts(binary(f"demo/a{suffix}", exports=["PyInit_a"]), python=python)
    assert (not found("python-abi", wheel)) == imports


def test_what_a_wheel_or_a_nuget_package_should_not_hold():
    def cases(*artifacts):
        return [(finding.severity, finding.symbol) for finding in found("package-valid", *artifacts)]

    tool, pure = binary("demo/bin/tool", kind="executable"), with_files(wheel_facts(), "demo.py")
    assert cases(wheel_facts()) == [("warning", "contents")]
    assert cases(with_files(pure, "tests/test_a.py")) == [("warning", "tests")]
    assert cases(wheel_facts(tool)) == [("warning", "executable bit")]
    assert cases(with_files(wheel_facts(tool), executable=[tool.path]), with_files(pure, "demo/tests/a.py")) == []
    spellings = [wheel_facts(module(), requires=[text]) for text in ("six (>=1)", "six>=1", "six>=2")]
    assert (cases(*spellings[:2]), cases(*spellings)) == ([], [("warning", "requirements")])
    package = with_files(nuget_facts(), "Demo.nuspec", "build/Other.targets")
    assert (cases(package), cases(with_files(package, "build/demo.targets"))) == ([("warning", "build files")], [])


@pytest.mark.parametrize(("arch", "alignment", "warns"), [("arm64", 4096, 1), ("arm64", 16384, 0), ("arm", 4096, 0)])
def test_android_needs_pages_of_16_kib_and_not_of_64(arch, alignment, warns):
    layout = Layout(fits_large_pages=False, alignment=alignment)
    library = binary(f"runtimes/android-{arch}/native/liba.so", arch=arch.replace("arm64", "aarch64"), layout=layout)
    assert [finding.severity for finding in found("loadable", nuget_facts(library))] == ["warning"] * warns


@pytest.mark.parametrize(("runtime", "warns"), [(16, 1), (40, 0), (44, 0)])
def test_a_bundled_msvcp140_is_no_older_than_its_users(runtime, warns):
    user = binary("a.pyd", "pe", needs=["msvcp140-ab12.dll"], layout=Layout(toolset=(14, 40)))
    bundled = binary("demo.libs/msvcp140-ab12.dll", "pe", layout=Layout(toolset=(14, runtime)))
    assert [f.symbol for f in found("loadable", wheel_facts(user, bundled, tag="win_amd64"))] == ["msvcp140"] * warns


def test_live_calls_of_debug_assert_are_a_warning():
    code = ManagedCode("optimized", "", True, calls_debug_assert=True)
    package = nuget_facts(binary("lib/net8.0/a.dll", "pe", "anycpu", native=None, managed=code))
    assert [finding.severity for finding in found("managed-optimized", package)] == ["warning"]


def losses(old, new):
    findings = found("regression", new, previous=[replace(old, file="old" / old.file)])
    return [part.symbol for finding in findings for part in finding.parts or [finding]]


@pytest.mark.parametrize(
    ("before", "now", "lost"),
    [
        ("d/a.py d/sub/x.py d/sub/y.py", "d/b.py", ["d/a.py", "d/sub/"]),
        ("d/a.py d/_private.py d/tests/x.py d/_vendor/y.py d/a.c", "d/a/__init__.py", []),
        ("d/a.py d/table.csv d/py.typed", "d/a.py", ["d/py.typed", "d/table.csv"]),
        ("d/table.csv d/main.3fa9c1d2.js d/v-1.2.json", "d/data/table.csv d/main.77b0e4aa.js d/v-1.10.json", []),
        ("demo-0.9.data/data/share/a.txt", "demo-1.0.data/data/share/a.txt", []),
    ],
)
def test_which_files_a_user_loses(before, now, lost):
    assert losses(*(with_files(wheel_facts(), *paths.split()) for paths in (before, now))) == lost


def test_a_lost_executable_bit():
    wheel = wheel_facts(binary("demo/tool", kind="executable"))
    assert losses(with_files(wheel, executable=["demo/tool"]), wheel) == ["demo/tool"]


def test_internal_exports_and_renamed_libraries_are_no_loss():
    def wheel(name, *exports, is_linked=False):
        return wheel_facts(
            module(needs=[name] * is_linked, linkage={"search_paths": ("$ORIGIN",)}),
            binary(f"demo/{name}", exports=exports),
        )

    assert losses(wheel("liba.so", "f", "g", is_linked=True), wheel("liba.so", "f", is_linked=True)) == []
    assert losses(wheel("liba.so", *(f"f{n}" for n in range(900))), wheel("liba.so", "f1")) == []
    assert losses(wheel("liba.so", "f"), wheel("libb.so", "f")) == []
    assert losses(wheel("liba.so", "f"), wheel_facts(module())) == ["demo/liba.so"]


@pytest.mark.parametrize(
    ("before", "now", "lost"),
    [
        ("sm_90 compute_90", "sm_90 sm_100 compute_120", []),
        ("sm_90 compute_90", "sm_90 compute_120", ["compute_90"]),
        ("sm_90 compute_90", "sm_90 compute_90a", ["compute_90"]),
        ("sm_80 compute_90", "sm_80 compute_80", []),
    ],
)
def test_ptx_is_lost_only_if_a_gpu_loses_its_code(before, now, lost):
    def wheel(names):
        parts = (name.partition("_") for name in names.split())
        targets = tuple(GpuTarget(int(n.rstrip("a")), n.lstrip("0123456789"), form != "sm") for form, _, n in parts)
        return wheel_facts(binary("demo/libk.so", device=DeviceCode("optimized", "", targets)))

    assert losses(wheel(before), wheel(now)) == lost


def test_a_damaged_member_of_the_previous_release_is_said_not_to_be_compared():
    wheel = wheel_facts(module())
    outcome = judge(
        [wheel],
        GateOptions(previous=[replace(wheel, file="old" / wheel.file, problems=(Problem("demo/b.so", "cut"),))]),
    )
    assert "1 member could not be compared" in change_title(outcome)
    assert [(f.path, f.severity) for f in outcome.findings if f.rule == "regression"] == [("demo/b.so", "warning")]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN5torch6stable6detail8FromImplISt9nullopt_tE4callES3_mb.cold", "torch::stable::detail::FromImpl::call"),
        ("?appendString@Appendable@icu_79@@UEAACPEB_SH@Z", "icu_79::Appendable::appendString"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
        ("_ZSt3getILm0E", "_ZSt3getILm0E"),
        ("psf_allocate", "psf_allocate"),
    ],
)
def test_names_are_shown_as_their_authors_wrote_them(symbol, name):
    pytest.importorskip("pycxxfilt")
    assert function_name(symbol) == name


def test_only_a_wheels_own_platform_counts_among_the_libraries_in_a_jar():
    slow = {"native": NativeCode("unoptimized", ""), "nested": True}
    copies = [
        binary("a.jar!/linux/a.so", **slow),
        binary("a.jar!/a.dll", "pe", **slow),
        binary("a.jar!/b.so", arch="ppc", **slow),
    ]
    findings = found("native-optimized", wheel_facts(*copies))
    assert [(f.severity, f.path) for f in findings] == [("error", "a.jar!/linux/a.so"), ("note", "a.jar!/a.dll")]
