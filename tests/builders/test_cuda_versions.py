"""A variant's CUDA version is what builds it, and what its wheel loads."""

import os
from pathlib import Path

import pytest

from shipway.host import cache, tools
from support import archive, cli, cli_json, members, need_linux, pipeline, smoke_results, with_true_record, write

PROJECT = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.24)
        project(scale LANGUAGES CXX CUDA)
        add_library(scale SHARED scale.cu)
        set_target_properties(scale PROPERTIES CUDA_RUNTIME_LIBRARY Shared INSTALL_RPATH_USE_LINK_PATH ON)
        find_package(CUDAToolkit)
        target_link_libraries(scale CUDA::cudart)
        install(TARGETS scale DESTINATION scale)""",
    "scale.cu": """
        __global__ void twice(float *values) { values[threadIdx.x] *= 2; }
        extern "C" void scale(float *values, int count) { twice<<<1, count>>>(values); }
        extern "C" int major() { return CUDART_VERSION / 1000; }""",
    "scale/__init__.py": """
        import ctypes, os
        major = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libscale.so")).major()""",
    "pyproject.toml": """
        [build-system]
        requires = ["scikit-build-core"]
        build-backend = "scikit_build_core.build"
        [project]
        name = "scale"
        version = "1.0"
    """,
}
SETTINGS = """
abi: none
sdist: false
variants:
  cu12: {accelerator: cuda, cuda: "12.8", local: cu128, architectures: 80, dependencies: nvidia-cuda-runtime-cu12}
  cu13: {accelerator: cuda, cuda: "13.0", local: cu130, architectures: 80, dependencies: nvidia-cuda-runtime==13.0.*}
overrides: {variant: cu13, platform: linux-*, architectures: 90}
smoke:
  - {variant: cu12, run: [python, -c, "import scale; assert scale.major == 12"]}
  - {variant: cu13, run: [python, -c, "import scale; assert scale.major == 13"]}
"""


@pytest.mark.exhaustive
def test_each_variant_is_built_by_its_own_toolkit_and_loads_nvidias_wheel(sample_toolchains, tmp_path):
    result = cli_json("release", pipeline(write(tmp_path, PROJECT), SETTINGS), "--dry-run", "--strict", cwd=tmp_path)
    assert [(*file["name"].split("-")[:4], file["verdicts"][0]["architectures"]) for file in result["files"]] == [
        ("scale", "1.0+cu128", "py3", "none", []),
        ("scale", "1.0+cu130", "py3", "none", []),
    ]
    devices = [row["architectures"] for file in result["files"] for row in file["verdicts"] if row["code"] == "device"]
    assert [sorted(targets) for targets in devices] == [["compute_80", "sm_80"], ["compute_90", "sm_90"]]
    assert list(smoke_results(result).values()) == [[("passed", "native")]] * 2
    # No search path leads into the toolkit that built it.
    assert "removing the search path" in (tmp_path / "dist/logs/cu12-linux-x86_64-py3.log").read_text(encoding="utf-8")
    assert os.fsencode(cache.root()) not in members(tmp_path / "dist" / result["files"][0]["name"])["scale/libscale.so"]


def test_a_version_that_cannot_be_had_is_not_built(sample_toolchains, tmp_path):
    file = pipeline(write(tmp_path, PROJECT), "sdist: false\nvariants: {gpu: {accelerator: cuda, cuda: '11.2'}}")
    assert "CUDA 11.2 is missing" in cli("build", file, cwd=tmp_path, status=3).stdout


@pytest.mark.parametrize("folder", ["", "native/"])
def test_nvcc_host_code_is_refused_for_a_cross_build_wherever_cmake_starts(tmp_path, folder):
    need_linux()
    files = {name if name != "CMakeLists.txt" else folder + name: text for name, text in PROJECT.items()}
    files["pyproject.toml"] += f'    [tool.scikit-build]\n        cmake.source-dir = "./{folder}"'
    file = pipeline(write(tmp_path, files), "platforms: windows-x86_64\nvariants: {gpu: {accelerator: cuda}}")
    assert "compiles host code with nvcc" in cli("plan", file).stdout


@pytest.mark.exhaustive
def test_a_wheel_can_neither_pass_on_this_machines_toolkit_nor_require_another_runtime(sample_toolchains, tmp_path):
    runtime = next(Path(tools.nvcc_from_pypi()).parent.parent.glob("lib/libcudart.so*"))
    files = PROJECT | {"scale/__init__.py": f"import ctypes; ctypes.CDLL({str(runtime)!r})"}
    variant = "{accelerator: cuda, cuda: '13.0', architectures: 80, dependencies: nvidia-cuda-runtime==13.0.*}"
    text = f"sdist: false\nvariants: {{gpu: {variant}}}\nsmoke: {{run: python -c 'import scale'}}"
    (cell,) = cli_json("build", pipeline(write(tmp_path, files), text), cwd=tmp_path, status=1)["cells"]
    assert "which users lack" in cell["smoke"][0]["reason"]
    (built,) = tmp_path.glob("dist/*.whl")
    contents = {
        name: data.replace(b"nvidia-cuda-runtime==13.0.*", b"nvidia-cuda-runtime-cu12")
        for name, data in members(built).items()
    }
    other = archive(tmp_path / "other" / built.name, with_true_record(contents))
    assert "built for CUDA 13, which contradicts its requirement" in " ".join(
        cli("check", other, status=1).stdout.split()
    )
