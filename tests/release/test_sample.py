"""The sample's whole matrix, with the real toolchains."""

import json
import sys

import pytest

import shipway
from shipway.files import sha256
from shipway.packages.wheel.tree import images_in
from shipway.release.manifest import read_manifest
from support import (
    ROOT,
    cli_json,
    commit,
    copy_sample,
    members,
    need_linux,
    run,
    smoke_results,
    write,
)

pytestmark = pytest.mark.xdist_group("sample")
CPU_TAGS = ["manylinux_2_17_x86_64", "manylinux_2_17_aarch64", "win_amd64", "macosx_11_0_arm64", "macosx_10_15_x86_64"]


def tree(folder):
    return {path: path.is_file() and sha256(path) for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def rehearsed(sample_toolchains, tmp_path_factory):
    need_linux("wine")
    need_linux("qemu-aarch64-static")
    home = tmp_path_factory.mktemp("sample")
    copy_sample(home)
    output, before = tmp_path_factory.mktemp("dist"), tree(commit(home) / "packaging")
    stray = {"CFLAGS": "-O0 -Wall", "CXXFLAGS": "-O0", "CMAKE_BUILD_TYPE": "Debug", "SKBUILD_CMAKE_BUILD_TYPE": "Debug"}
    # A rehearsal that uploaded to this destination would fail.
    stray["TWINE_REPOSITORY_URL"] = "http://127.0.0.1:9/"
    file = home / "pipelines" / "relwithdebinfo.yml"
    result = cli_json("release", file, "--dry-run", "--strict", "--output", output, env=stray)
    assert tree(home / "packaging") == before
    assert result["source"]["revision"] == run("git", "rev-parse", "HEAD", cwd=home).strip()
    return output, result


def unpack(output, pattern, folder):
    return write(folder, members(next(output.glob(pattern))))


def test_every_package_is_built_checked_and_rehearsed(rehearsed):
    output, result = rehearsed
    assert [len(list(output.glob(f"sample-1.2.0-cp311-abi3-*{tag}.whl"))) for tag in CPU_TAGS] == [1] * 5
    assert [len(list(output.glob(f"sample_gpu-*{tag}*.whl"))) for tag in ("manylinux", "win_amd64")] == [1, 1]
    assert sorted(file.name for file in output.glob("*.*nupkg")) == [
        "Sample.1.2.0.nupkg",
        "Sample.Gpu.1.2.0.nupkg",
        "Sample.Managed.1.2.0.nupkg",
        "Sample.Managed.1.2.0.snupkg",
    ]
    assert [file.name for file in output.glob("*.tar.gz")] == ["sample-1.2.0.tar.gz"]
    assert {row["verdict"] for file in result["files"] for row in file["verdicts"]} == {"optimized"}
    assert [row["state"] for row in result["published"]] == ["published"] * 12
    assert not (output / "receipt.json").exists()


def test_foreign_wheels_really_run_and_the_rest_is_recorded_as_not_run(rehearsed):
    results = smoke_results(rehearsed[1])
    assert results["cpu-linux-x86_64-cp311"] == [("passed", "native")] * 2
    assert results["cpu-windows-x86_64-cp311"] == [("passed", "wine")] * 2
    assert results["cpu-linux-aarch64-cp311"] == [("passed", "qemu")] * 2
    assert results["cpu-macos-arm64-cp311"] == [("not run", None)] * 2
    assert results["gpu-windows-x86_64-cp311"] == [("passed", "wine"), ("passed", "wine"), ("not run", None)]
    assert results["gpu-nuget"] == [("passed", "native")] * 2 + [("passed", "wine")] * 2


def test_the_manifest(rehearsed):
    output, _ = rehearsed
    manifest = json.loads((output / "manifest.json").read_bytes())
    assert manifest["plan"] == shipway.plan(ROOT / "pipelines" / "relwithdebinfo.yml").to_json()
    assert (manifest["schema"], manifest["complete"], manifest["version"]) == (1, True, "1.2.0")
    assert read_manifest(output).altered_files(output) == []
    windows = next(file for file in manifest["files"] if file["cell"] == "gpu-windows-x86_64-cp311")
    assert windows["builder"] == "cross"
    assert {"zig", "nvcc", "python", "scikit-build-core"} <= set(windows["tools"])
    assert "OK" in run(need_linux("sha256sum"), "--check", "SHA256SUMS", cwd=output)


def test_each_native_package_depends_on_the_managed_one_at_the_exact_version(rehearsed):
    output, _ = rehearsed
    gpu, managed = members(output / "Sample.Gpu.1.2.0.nupkg"), members(output / "Sample.Managed.1.2.0.nupkg")
    assert b'<dependency id="Sample.Managed" version="[1.2.0]" />' in gpu["Sample.Gpu.nuspec"]
    assert b"<dependency " not in managed["Sample.Managed.nuspec"]
    assert "buildTransitive/net462/Sample.Gpu.targets" in gpu
    wheel = members(next(output.glob("sample_gpu-*win_amd64.whl")))
    assert gpu["runtimes/win-x64/native/samplecore.dll"] == wheel["sample/samplecore.dll"]


@pytest.mark.parametrize(
    ("pattern", "call", "message"),
    [
        ("sample-*manylinux*x86_64.whl", "device=0", "install sample-gpu"),
        ("sample-*manylinux*x86_64.whl", "optimization_level=3", "must be 0, 1 or 2"),
        ("sample_gpu-*manylinux*x86_64.whl", "device=99", "driver was found|no GPU with that id"),
    ],
)
def test_what_the_sample_refuses(rehearsed, tmp_path, pattern, call, message):
    program = f"import sample\ntry: sample.Session([[1]], [0], {call})\nexcept Exception as error: print(error)"
    printed = run(sys.executable, "-c", program, cwd=unpack(rehearsed[0], pattern, tmp_path))
    assert any(part in printed for part in message.split("|"))


def test_gdb_resolves_a_source_line_in_the_stripped_library_from_its_archive(rehearsed, tmp_path):
    library = unpack(rehearsed[0], "sample-*manylinux*x86_64.whl", tmp_path / "wheel") / "sample" / "libsamplecore.so"
    symbols = unpack(rehearsed[0], "symbols/sample-*manylinux*x86_64.symbols.zip", tmp_path / "symbols")
    assert not images_in(library)[0].symbols.embedded
    question = ["-nx", "-batch", "-iex", f"set debug-file-directory {symbols}", "-ex", "info line sample_run", library]
    assert "native/session.c" in run(need_linux("gdb"), *question)


def test_release_ships_no_symbols_and_fails_if_one_export_is_gone_from_one_library(sample_toolchains, tmp_path):
    file = copy_sample(tmp_path, "platforms: [linux-x86_64, windows-x86_64]")
    project = tmp_path / "packaging" / "sample"
    header, module = project / "native" / "sample.h", project / "native" / "module.c"
    declaration = "SAMPLE_API int sample_has_gpu_support(void);"
    header.write_text(header.read_text().replace(declaration, f"#ifndef _WIN32\n{declaration}\n#endif"))
    module.write_text(module.read_text().replace("sample_has_gpu_support()", "0"))
    result = cli_json("build", file, "--variant", "cpu", "--output", tmp_path / "dist", "--no-smoke", status=1)
    assert sorted({file["kind"] for file in result["files"]}) == ["nuget", "wheel"]
    assert {status for results in smoke_results(result).values() for status, _ in results} == {"not run"}
    (error,) = (finding for finding in result["gate"]["findings"] if finding["severity"] == "error")
    assert (error["rule"], error["symbol"], error["platform"]) == (
        "native-exports",
        "sample_has_gpu_support",
        "windows-x86_64",
    )


@pytest.mark.exhaustive
def test_a_build_from_scratch_in_another_folder_gives_the_same_packages(rehearsed, tmp_path):
    folder = tmp_path / "a sécond" / "place"
    file = copy_sample(folder, "dotnet:\nsmoke: []", "RelWithDebInfo")
    # Debug info names a file by its place in the repository, if there is one.
    commit(folder)
    # This is one cell for each compiler and format.
    cells = "gpu-linux-x86_64-cp311,cpu-windows-x86_64-cp311,cpu-macos-arm64-cp311,sdist"
    environment = {"SHIPWAY_CACHE_DIR": str(folder / "cache")}
    again = cli_json("build", file, "--cell", cells, "--output", folder / "dist", "--strict", env=environment)
    first, second = (
        {f["name"]: f["sha256"] for f in result["files"] if f["kind"] in ("wheel", "sdist")}
        for result in (rehearsed[1], again)
    )
    assert len(second) == 4
    assert second == {name: first[name] for name in second}
