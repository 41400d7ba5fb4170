"""Signing, stripping, and moving libraries from a wheel into a NuGet package."""

import base64
import csv
import hashlib
import json
import struct
import sys

import pytest

import shipway
from shipway.inspect.artifacts import inspect_files
from shipway.packages.binaries import elf_strip, pe_strip, relocate
from shipway.packages.wheel.tree import images_in
from support import (
    SOURCES,
    THREE,
    cli,
    cli_json,
    copy_sample,
    library,
    members,
    need,
    need_linux,
    pipeline,
    pure_project,
    run,
    smoke_results,
    write,
)

CALLER = "int add(int, int); int twice(int a) { return add(a, a) + 1; }"


def test_hashes_record_and_the_gate_cover_the_signed_bytes_and_symbols_can_stay_inside(sample_toolchains, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    request = ["-newkey", "rsa:2048", "-nodes", "-subj", "/CN=throwaway", "-addext", "extendedKeyUsage=codeSigning"]
    run(need("openssl"), "req", "-x509", *request, "-keyout", key, "-out", certificate)
    text = f"""
    platforms: windows-x86_64
    symbols: inside
    sign:
      binaries: {need_linux("osslsigncode")} sign -certs {certificate} -key {key} -in {{file}} -out {{output}}
      packages: openssl dgst -sha256 -sign {key} -out {{file}}.sig {{file}}
    """
    output = tmp_path / "dist"
    file = copy_sample(tmp_path, text, "RelWithDebInfo")
    result = cli_json("build", file, "--variant", "cpu", "--output", output, "--no-smoke")
    wheel = members(next(output.glob("*.whl")))
    everything = wheel | members(output / "Sample.1.2.0.nupkg") | members(output / "Sample.Managed.1.2.0.nupkg")
    assert {"sample/samplecore.pdb", "runtimes/win-x64/native/samplecore.pdb"} < set(everything)
    assert not [*output.rglob("*.snupkg"), *output.rglob("*.symbols.zip")]
    binaries = [name for name in everything if name.endswith((".dll", ".pyd"))]
    assert len(binaries) == 4
    for name in binaries:
        run(
            "osslsigncode",
            "verify",
            "-CAfile",
            certificate,
            "-in",
            write(tmp_path, {"signed": everything[name]}) / "signed",
        )
    for name, recorded, _ in list(csv.reader(wheel["sample-1.2.0.dist-info/RECORD"].decode().splitlines()))[:-1]:
        assert recorded == "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(wheel[name]).digest()).decode().rstrip(
            "="
        )
    assert [file["kind"] for file in result["files"]].count("signature") == 3
    run(
        "openssl",
        "dgst",
        "-prverify",
        key,
        "-signature",
        output / "Sample.1.2.0.nupkg.sig",
        output / "Sample.1.2.0.nupkg",
    )
    run(need_linux("sha256sum"), "--check", "SHA256SUMS", cwd=output)


def test_a_failing_signing_command_fails_the_cell(tmp_path):
    file = pipeline(pure_project(tmp_path), "abi: pure\nsign: {packages: 'no-such-signer {file}', package-names: '*'}")
    assert (
        "no-such-signer could not be started"
        in cli("build", file, "--cell", "sdist", "-o", tmp_path / "d", status=1).stdout
    )


def test_a_library_that_patchelf_has_changed_still_loads_when_stripped(tmp_path):
    file = tmp_path / "lib.so"
    run(need_linux("gcc"), "-shared", "-fPIC", "-O2", "-g", SOURCES / "three.c", "-o", file)
    run(need_linux("patchelf"), "--set-rpath", "$ORIGIN/" + "long/" * 40, file)
    elf_strip.strip(file)
    assert not images_in(file)[0].symbols.embedded
    assert b"three.c" not in file.read_bytes()
    assert run(sys.executable, "-c", f"import ctypes; print(ctypes.CDLL({str(file)!r}).add(2, 3))") == "5\n"
    assert "add" in run(need_linux("nm"), "--dynamic", file)


@pytest.mark.exhaustive
def test_repaired_dependencies_come_along_into_the_nuget_package_and_nothing_is_tested_twice(
    sample_toolchains, tmp_path
):
    library(tmp_path / "vendor" / "libvendor.so", compiler=["gcc"], flags=["-O2", "-Wl,-soname,libvendor.so"])
    file = copy_sample(tmp_path, "platforms: linux-x86_64")
    with (tmp_path / "packaging" / "sample" / "CMakeLists.txt").open("a") as cmake:
        cmake.write(f'target_link_libraries(samplecore PRIVATE -Wl,--no-as-needed "{tmp_path}/vendor/libvendor.so")\n')
    environment = {"AUDITWHEEL_LD_LIBRARY_PATH": str(tmp_path / "vendor")}
    build = ["build", file, "--variant", "cpu", "--output", tmp_path / "dist", "--format=json"]
    first, again = (cli(*build, env=environment) for _ in range(2))
    for step in ("restoring the package", "installing it for Python"):
        assert (step in first.stderr, step in again.stderr) == (True, False)
    natives = [name for name in members(tmp_path / "dist" / "Sample.1.2.0.nupkg") if name.startswith("runtimes")]
    assert [name.split("/")[-1][:9] for name in natives] == ["libsample", "libvendor"]
    assert smoke_results(json.loads(first.stdout))["cpu-nuget"] == [("passed", "native")] * 2


def test_a_flattened_macos_library_keeps_a_valid_ad_hoc_signature(tmp_path):
    needed = library(tmp_path / "libadd.dylib", THREE, ["-O2", "-Wl,-install_name,@loader_path/.dylibs/libadd.dylib"])
    file = library(tmp_path / "libtwice.dylib", CALLER, ["-O2", needed])
    before = file.read_bytes()
    after = relocate.flatten(before, inspect_files([file])[0].binaries[0], {"libadd.dylib": "libadd.dylib"})
    file.write_bytes(after)
    assert "@loader_path/libadd.dylib" in [need.name for need in images_in(file)[0].linkage.needs]
    page = 1 << struct.unpack_from(">39xB", before, before.rindex(b"\xfa\xde\x0c\x02"))[0]
    where = before.index(hashlib.sha256(before[:page]).digest())
    assert after[where : where + 32] == hashlib.sha256(after[:page]).digest() != before[where : where + 32]


@pytest.mark.parametrize("arch", ["x86_64", "i686"])
def test_mingws_dwarf_is_split_off_and_the_code_stays(tmp_path, arch):
    file = tmp_path / "lib.dll"
    run(need(f"{arch}-w64-mingw32-gcc"), "-shared", "-O2", "-g", "-Wl,--build-id", SOURCES / "three.c", "-o", file)
    (before,) = inspect_files([file])[0].binaries
    pe_strip.strip(file)
    (after,) = inspect_files([file])[0].binaries
    assert (before.symbols.embedded, after.symbols.embedded) == (True, False)
    assert (after.symbols.build_id, after.native.size) == (before.symbols.build_id, before.native.size)
    assert b"three.c" not in file.read_bytes()
    assert "] add\n" in run(f"{arch}-w64-mingw32-objdump", "-p", file)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.so", ["/opt/vendor"]), ("a.dylib", ["@loader_path/.", "/opt/vendor", "@loader_path/./."])],
)
def test_unwanted_search_paths_leave_no_trace(tmp_path, name, expected):
    paths = ["/the-builder/one/lib", "/opt/vendor", "/the-builder/two/lib"]
    file = library(tmp_path / name, flags=["-O2", *(f"-Wl,-rpath,{path}" for path in paths)])
    file.write_bytes(
        relocate.without_search_paths(file.read_bytes(), images_in(file)[0], name, lambda p: "builder" in p)
    )
    assert list(images_in(file)[0].linkage.search_paths) == expected
    assert b"the-builder" not in file.read_bytes()
    assert shipway.check(file).ok
