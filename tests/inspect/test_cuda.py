import re

import pytest

import shipway
from support import SOURCES, device_code, embedding, findings, from_conda_forge, library, nvcc, run, verdicts, wheel

COMPRESSIONS = {
    "none": ["-Xfatbin=-compress=false"],
    "lz4": ["-Xfatbin=-compress-all", "--compress-mode=speed"],
    "zstd": ["-Xfatbin=-compress-all", "--compress-mode=size"],
}


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-lineinfo", "optimized"),
        ("-G -dopt on", "optimized"),
        ("-G -O3", "unoptimized"),
        ("-Xptxas -O0", "unoptimized"),
    ],
)
def test_fat_binaries(tmp_path, compression, flags, expected):
    file = device_code(tmp_path / "k.fatbin", *flags.split(), *COMPRESSIONS[compression])
    assert verdicts(file, "device") == [expected]


@pytest.mark.parametrize(
    ("name", "architecture", "flags", "cause", "target"),
    [
        ("k.cubin", "90a", "-lineinfo", None, "sm_90a"),
        ("k.cubin", "80", "-G", "-G", "sm_80"),
        ("k.cubin", "80", "-Xptxas -O0", "-Xptxas -O0", "sm_80"),
        ("k.ptx", "ptx90", "-lineinfo", None, "compute_90"),
        ("k.ptx", "ptx90", "-G", "-G", "compute_90"),
        ("k.fatbin", "ptx90", "-Xptxas -O0", "-Xptxas -O0", "compute_90"),
    ],
)
def test_members_of_a_wheel(tmp_path, name, architecture, flags, cause, target):
    file = device_code(tmp_path / name, *flags.split(), architectures=[architecture])
    report = shipway.check(wheel(tmp_path, {f"demo/{name}": file})).to_json()
    assert report["binaries"][0]["architectures"] == [target]
    assert [(f["rule"], f"remove {cause}" in f["fix"]) for f in report["findings"]] == [
        ("device-optimized", True)
    ] * bool(cause)


@pytest.mark.parametrize("name", ["lib.so", "lib.dll"])
def test_a_fat_binary_in_ordinary_data(tmp_path, name):
    file = library(tmp_path / name, embedding(device_code(tmp_path / "k.fatbin", "-G")))
    assert [(row.code, row.verdict) for row in shipway.check(file).binaries] == [
        ("native", "optimized"),
        ("device", "unoptimized"),
    ]


def test_nvccs_own_section_agrees_with_cuobjdump(tmp_path):
    targets = [
        "arch=compute_80,code=[sm_80,compute_80]",
        "arch=compute_90a,code=sm_90a",
        "arch=compute_120,code=sm_120",
    ]
    file = tmp_path / "lib.so"
    nvcc("-O3", "-shared", "-Xcompiler=-fPIC", *(f"-gencode={t}" for t in targets), SOURCES / "kernel.cu", "-o", file)
    listing = run(from_conda_forge("cuda-cuobjdump", "cuobjdump"), "--list-elf", "--list-ptx", file)
    expected = {
        f"{'sm' if kind == 'cubin' else 'compute'}_{arch}"
        for arch, kind in re.findall(r"sm_(\w+)\.(cubin|ptx)", listing)
    }
    native, device = shipway.check(file).to_json()["binaries"]
    assert set(device["architectures"]) == expected >= {"sm_80", "sm_90a", "sm_120", "compute_80"}
    assert (native["verdict"], device["verdict"]) == ("optimized", "optimized")


def test_unoptimized_host_code_is_found_beside_the_static_cuda_runtime(tmp_path):
    nvcc("-shared", "-Xcompiler=-fPIC", "-Xlinker=-s", SOURCES / "kernel.cu", "-o", tmp_path / "lib.so")
    (finding,) = findings(tmp_path / "lib.so", "native-optimized")
    assert "pass -O3 to nvcc" in finding.fix


def test_one_debug_module_among_others_is_mixed(tmp_path):
    good, bad = (device_code(tmp_path / f"{n}.fatbin", flag).read_bytes() for n, flag in enumerate(["-O3", "-G"]))
    (tmp_path / "both.fatbin").write_bytes(good + bad)
    assert verdicts(tmp_path / "both.fatbin", "device") == ["mixed"]
    (tmp_path / "cut.fatbin").write_bytes(good + bad[:-40])
    assert shipway.check(tmp_path / "cut.fatbin").exit_status == 2
