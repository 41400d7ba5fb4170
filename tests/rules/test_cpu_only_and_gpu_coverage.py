"""cpu-only and gpu-coverage."""

import pytest

import shipway
from shipway.inspect.facts import GpuTarget
from shipway.rules.gpu_coverage import runs_on
from support import device_code, embedding, findings, library, nupkg, pipeline, wheel, write

VARIANTS = """
dotnet: {project: Demo.csproj}
variants:
  cpu: {}
  gpu: {accelerator: cuda, architectures: [80, 90]}
  amd: {accelerator: rocm}
"""


@pytest.fixture
def file(tmp_path):
    return pipeline(write(tmp_path, {"Demo.csproj": "<Project/>"}), VARIANTS)


def linked_to(folder, name):
    runtime = library(folder / name, "int gpu(int a) { return a * 2; }", ["-O2", f"-Wl,-soname,{name}"])
    return library(folder / "user.so", "int gpu(int); int f(int a) { return gpu(a) + a; }", ["-O2", runtime])


def with_kernel(folder, *architectures, name="lib.so"):
    return library(folder / name, embedding(device_code(folder / "k.fatbin", architectures=architectures)))


def test_the_cpu_variant_may_not_hold_or_need_gpu_code(tmp_path, file):
    members = {"demo/a.so": with_kernel(tmp_path, "80"), "demo/b.so": linked_to(tmp_path, "libcudart.so.13")}
    package = wheel(tmp_path, members, requires=["nvidia-cublas", "nvidia-cudnn; extra == 'gpu'"])
    assert [(f.path, f.symbol) for f in findings(package, "cpu-only", pipeline=file)] == [
        ("demo/a.so", None),
        ("demo/b.so", "libcudart.so.13"),
        (None, "nvidia-cublas"),
    ]
    assert shipway.check(package).ok


def test_a_packages_name_tells_its_variant(tmp_path, file):
    members = {"demo/a.so": with_kernel(tmp_path, "80", "90"), "demo/b.so": linked_to(tmp_path, "libcudart.so.13")}
    assert shipway.check(wheel(tmp_path, members, name="Demo_GPU"), pipeline=file).findings == ()
    (stranger,) = findings(wheel(tmp_path, members, name="other"), "release-complete", pipeline=file)
    assert "none of the pipeline's packages" in stranger.message


@pytest.mark.parametrize(
    ("built", "uncovered"), [(["80"], ["90"]), (["86", "90a"], ["80"]), (["ptx80"], []), (["ptx90"], ["80"])]
)
def test_each_declared_architecture_needs_code_that_runs_on_it(tmp_path, file, built, uncovered):
    package = wheel(tmp_path, {"demo/a.so": with_kernel(tmp_path, *built)}, name="demo-gpu")
    assert [finding.symbol for finding in findings(package, "gpu-coverage", pipeline=file)] == uncovered


def test_each_runtime_id_of_a_nuget_package_needs_device_code(tmp_path, file):
    members = {
        "runtimes/linux-x64/native/a.so": with_kernel(tmp_path, "80", "90"),
        "runtimes/win-x64/native/a.dll": library(tmp_path / "a.dll"),
    }
    (finding,) = findings(nupkg(tmp_path, "Demo.Gpu", members), "gpu-coverage", pipeline=file)
    assert (finding.platform, finding.message) == ("windows-x86_64", "This CUDA variant has no device code.")
    assert len(findings(nupkg(tmp_path, "Demo", members), "cpu-only", pipeline=file)) == 1


@pytest.mark.parametrize(
    ("target", "runs", "does_not"),
    [
        (GpuTarget(80, "", False), [80, 86, 89], [75, 87, 90]),
        (GpuTarget(86, "", True), [86, 87, 90, 120], [80]),
        (GpuTarget(90, "a", True), [90], [100]),
        (GpuTarget(100, "f", False), [100, 103], [90, 120]),
        (GpuTarget(100, "f", True), [100, 103], [120]),
        (GpuTarget(87, "", False), [87], [89]),
    ],
)
@pytest.mark.quick
def test_cudas_compatibility_rules(target, runs, does_not):
    assert [gpu for gpu in (*runs, *does_not) if runs_on(target, gpu)] == runs


def test_rocm_is_judged_by_the_libraries_linked(tmp_path, file):
    linked = wheel(tmp_path, {"demo/a.so": linked_to(tmp_path, "libamdhip64.so.6")}, name="demo-amd")
    (note,) = shipway.check(linked, pipeline=file).findings
    assert (note.severity, "was not inspected" in note.message) == ("note", True)
    plain = wheel(tmp_path, {"demo/a.so": library(tmp_path / "a.so")}, name="demo-amd")
    assert "links no ROCm library" in findings(plain, "gpu-coverage", pipeline=file)[0].message


def test_variants_that_install_the_same_paths_give_a_warning(tmp_path, file):
    cpu = wheel(tmp_path, {"demo/a.so": library(tmp_path / "a.so")})
    gpu = wheel(tmp_path, {"demo/a.so": with_kernel(tmp_path, "80", "90")}, name="demo-gpu")
    (finding,) = shipway.check([cpu, gpu], pipeline=file).findings
    assert (finding.severity, finding.path) == ("warning", "demo/a.so")
