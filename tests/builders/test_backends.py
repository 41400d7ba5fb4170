"""The configuration and the variant reach each backend, with no change to the project."""

import sys
import tarfile

import pytest

from shipway.pipeline.flags import without_conflicts
from support import (
    EXTENSION,
    THIS_PYTHON,
    cli,
    cli_json,
    commit,
    members,
    need_compiler,
    need_linux,
    pipeline,
    run,
    setuptools_project,
    smoke_results,
    write,
)

STRAY = {
    "CFLAGS": "-O0 -DANSWER=7",
    "CXXFLAGS": "-O0 -DANSWER=7",
    "CPPFLAGS": "-O0",
    "LDFLAGS": "-s",
    "CMAKE_BUILD_TYPE": "Debug",
}
IMPORTS = 'smoke: {run: [python, -c, "import demo; assert (demo.total(4), demo.answer()) == (10, 7)"]}'
METADATA = '[project]\nname = "demo"\nversion = "1.0"\n'


def pyproject(requirement, backend):
    return f'[build-system]\nrequires = ["{requirement}"]\nbuild-backend = "{backend}"\n{METADATA}'


PROJECTS = {
    "scikit-build-core": {
        "pyproject.toml": pyproject("scikit-build-core", "scikit_build_core.build")
        + '[tool.scikit-build]\ncmake.build-type = "Debug"\n',
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.18...3.31)
            # zig takes minutes to build libc++. `python dev.py adopt` links real projects with it.
            if(DEFINED ENV{CMAKE_TOOLCHAIN_FILE})
              set(ENV{CXXFLAGS} "$ENV{CXXFLAGS} -nostdlib++")
            endif()
            project(demo CXX)
            find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
            python_add_library(demo MODULE WITH_SOABI demo.cpp)
            install(TARGETS demo DESTINATION .)""",
        "demo.cpp": EXTENSION,
    },
    "setuptools": {
        "setup.cfg": "[metadata]\nname = demo\nversion = 1.0\n",
        "setup.py": 'from setuptools import *\nsetup(ext_modules=[Extension("demo", ["demo.c"])], py_modules=[])\n',
        "demo.c": EXTENSION,
    },
    "meson-python": {
        "pyproject.toml": pyproject("meson-python", "mesonpy")
        + '[tool.meson-python.args]\nsetup = ["-Dbuildtype=debug"]\n',
        "meson.build": "project('demo', 'c')\nimport('python').find_installation(pure: false)"
        ".extension_module('demo', 'demo.c', install: true)\n",
        "demo.c": EXTENSION,
    },
}


def build(file, *options, **keywords):
    need_compiler()
    return cli_json("build", file, "--output", file.parent / "dist", *options, **keywords)


def test_a_stray_cflags_silently_gives_an_unoptimized_wheel_that_the_gate_fails(tmp_path, monkeypatch):
    need_linux("gcc")
    monkeypatch.setenv("CFLAGS", "-Wall")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", setuptools_project(tmp_path))
    report = " ".join(cli("check", tmp_path / "dist", status=1).stdout.split())
    assert "error[native-optimized]" in report
    assert "fix: CFLAGS and CXXFLAGS replace Python's own flags, -O3 among them. Unset them, or add -O3" in report
    # That build's leftovers are still in the tree, and must not be picked up.
    result = cli_json("build", pipeline(tmp_path, "sdist: false"), "--output", tmp_path / "out")
    assert result["files"][0]["verdicts"][0]["verdict"] == "optimized"


@pytest.mark.parametrize("backend", PROJECTS)
def test_the_configuration_wins_and_other_flags_are_kept(tmp_path, backend):
    need_linux("wine")
    folder = write(tmp_path / "a projéct", PROJECTS[backend])
    text = f"platforms: [linux-x86_64, windows-x86_64, macos-arm64]\npython: '{THIS_PYTHON}'\n{IMPORTS}"
    result = build(commit(pipeline(folder, text, "RelWithDebInfo").parent) / "release.yml", "--strict", env=STRAY)
    linux, windows, macos = (file for file in result["files"] if file["kind"] == "wheel")
    assert [file["verdicts"][0]["verdict"] for file in (linux, windows, macos)] == ["optimized"] * 3
    assert list(smoke_results(result).values())[:2] == [[("passed", "native")], [("passed", "wine")]]
    assert "manylinux" in linux["name"]
    digits = THIS_PYTHON.replace(".", "")
    assert [name for name in members(folder / "dist" / windows["name"]) if "dist-info" not in name] == [
        f"demo.cp{digits}-win_amd64.pyd"
    ]
    assert macos["verdicts"][0]["path"] == f"demo.cpython-{digits}-darwin.so"


@pytest.mark.parametrize(("configuration", "verdict"), [("RelWithDebInfo", "optimized"), ("Debug", "unoptimized")])
def test_maturin(tmp_path, configuration, verdict):
    need_linux("cargo")
    files = {
        "pyproject.toml": pyproject("maturin", "maturin") + '[tool.maturin]\nbindings = "bin"\nstrip = true\n',
        "Cargo.toml": '[package]\nname = "demo"\nversion = "1.0.0"\nedition = "2021"\n'
        "[profile.release]\nopt-level = 0\n",
        "src/main.rs": "fn main() { let mut v: Vec<_> = std::env::args().collect(); v.sort(); dbg!(v); }",
    }
    text = "platforms: [linux-x86_64, windows-x86_64]\nsmoke: {run: demo}"
    result = build(pipeline(write(tmp_path, files), text, configuration), env={"RUSTFLAGS": "-C opt-level=0"})
    assert result["files"][0]["verdicts"][0]["verdict"] in (verdict, verdict.replace("unoptimized", "mixed"))
    assert smoke_results(result) == {"cpu-linux-x86_64-py3": [("passed", "native")]}
    assert "not maturin. Build this cell on windows-x86_64" in result["cells"][1]["reason"]


def test_cython_with_a_dynamic_version_in_a_subfolder_with_a_submodule(tmp_path):
    vendored = commit(write(tmp_path / "vendored", {"answer.h": "#define ANSWER 9\n"}))
    files = {
        "python/pyproject.toml": '[build-system]\nrequires = ["setuptools", "setuptools-scm", "cython"]\n'
        '[project]\nname = "demo"\ndynamic = ["version"]\n[tool.setuptools_scm]\nroot = ".."\n',
        "python/setup.py": "from Cython.Build import cythonize\nfrom setuptools import setup\n"
        'setup(ext_modules=cythonize("demo.pyx"), include_dirs=["../vendored"], py_modules=[])\n',
        "python/demo.pyx": 'cdef extern from "answer.h":\n    int ANSWER\ndef answer(): return ANSWER\n',
    }
    root = write(tmp_path / "repository", files)
    file = pipeline(root / "python", 'smoke: {run: [python, -c, "import demo; assert demo.answer() == 9"]}')
    run("git", "init", "-q", cwd=root)
    run("git", "-c", "protocol.file.allow=always", "submodule", "add", vendored, cwd=root)
    commit(root, "v2.5.0")
    result = build(file, "--strict", env={"CFLAGS": "-Wall"})
    assert result["version"] == "2.5.0"
    assert list(smoke_results(result).values()) == [[("passed", "native")]]
    assert run("git", "status", "--porcelain", cwd=root) == "?? python/dist/\n"


def test_a_meson_sdist_holds_edits_and_submodules_but_no_untracked_file(tmp_path):
    vendored = commit(write(tmp_path / "vendored", {"answer.h": ""}))
    root = commit(write(tmp_path / "project", PROJECTS["meson-python"]))
    run("git", "-c", "protocol.file.allow=always", "submodule", "add", vendored, cwd=root)
    write(commit(root), {".env": "PRIVATE=1", "demo.c": f"{EXTENSION}// edited"})
    build(pipeline(root), "--cell", "sdist")
    with tarfile.open(root / "dist" / "demo-1.0.tar.gz") as sdist:
        names = {name.removeprefix("demo-1.0/") for name in sdist.getnames()}
        assert sdist.extractfile("demo-1.0/demo.c").read().endswith(b"// edited")
    assert "vendored/answer.h" in names
    assert not names & {".env", "release.yml"}


def test_a_variant_is_a_distribution_of_its_own(tmp_path):
    extras = 'dependencies = ["demo-core"]\n    optional-dependencies = {a = ["six"], all = ["demo[a]"]}'
    folder = write(
        setuptools_project(tmp_path, extras), {"about.py": "import importlib.metadata as m\nm.version('demo')\n"}
    )
    (folder / "setup.py").write_text((folder / "setup.py").read_text().replace("[]", "['about']"))
    text = "sdist: false\nvariants: {cpu: {}, avx: {name: '{name}-fast', dependencies: 'tool>=2; os_name == \"nt\"'}}"
    result = build(pipeline(folder, text))
    plain, fast = (members(folder / "dist" / file["name"]) for file in result["files"] if file["kind"] == "wheel")
    lines = fast["demo_fast-1.0.dist-info/METADATA"].decode().splitlines()
    assert {"Name: demo-fast", "Requires-Dist: demo-core", 'Requires-Dist: demo-fast[a]; extra == "all"'} <= set(lines)
    assert 'Requires-Dist: tool>=2; os_name == "nt"' in lines
    assert b"tool" not in plain["demo-1.0.dist-info/METADATA"]
    assert [cell["notes"] for cell in result["cells"][:2]] == [
        [],
        ['about.py looks the distribution "demo" up by name, which fails where only "demo-fast" is installed'],
    ]


def test_with_another_backend_the_gate_decides(tmp_path):
    backend = """
    import subprocess, sysconfig, zipfile
    def build_wheel(folder, config_settings=None, metadata_directory=None):
        subprocess.run(["gcc", "-shared", "-fPIC", "-I" + sysconfig.get_path("include"), "demo.c", "-o", "demo.so"])
        with zipfile.ZipFile(folder + "/demo-1.0-py3-none-linux_x86_64.whl", "w") as wheel:
            wheel.write("demo.so")
            wheel.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n")
            wheel.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-linux_x86_64\\n")
        return "demo-1.0-py3-none-linux_x86_64.whl"
    """
    system = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
    write(tmp_path, {"pyproject.toml": system + METADATA, "own.py": backend, "demo.c": EXTENSION})
    result = build(pipeline(tmp_path, "abi: none\nsdist: false"), status=1)
    assert "cannot set the configuration for the backend own" in result["cells"][0]["notes"][0]
    assert result["gate"]["findings"][0]["rule"] == "native-optimized"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("project(demo LANGUAGES C Fortran)", "has Fortran"),
        ("try_run(A B SOURCES a.c)", "runs what it builds"),
        ("# try_run(", None),
    ],
)
def test_the_cross_builder_says_what_it_cannot_build_before_it_starts(tmp_path, line, reason):
    write(tmp_path, PROJECTS["scikit-build-core"] | {"CMakeLists.txt": line})
    cell = cli_json("plan", pipeline(tmp_path, "platforms: linux-aarch64\nbuilder: cross"))["cells"][0]
    assert reason in cell["unavailable"] if reason else cell["builder"] == "cross"


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("CFLAGS", '-O0 -Wall -g3 -DNAME="a -O0 b" -gdwarf-4 -UNDEBUG', '-Wall -DNAME="a -O0 b" -gdwarf-4'),
        ("LDFLAGS", "-s -Wl,-O1 -Xlinker -O2 -static", "-Wl,-O1 -Xlinker -O2 -static"),
        ("LDFLAGS", "-ObjC -Os -ObjC++ -Ofast -mllvm -O2", "-ObjC -ObjC++ -mllvm -O2"),
        ("CFLAGS", "-Xarch_arm64 -O0 -Xarch_arm64 -mcpu=apple-m1 -Oi -Od", "-Xarch_arm64 -mcpu=apple-m1 -Oi"),
        ("CUDAFLAGS", "-Xcompiler -g -Xcicc -O0 -Xcompiler -Wall", "-Xcompiler -Wall"),
        ("_CL_", "/Od /W4 /RTC1", "/W4"),
        ("CMAKE_ARGS", "-DA=1 -D CMAKE_BUILD_TYPE=Debug -DCMAKE_BUILD_TYPE:STRING=Debug", "-DA=1"),
        ("SKBUILD_CMAKE_ARGS", "-DA=1 2;-DCMAKE_BUILD_TYPE=Debug;-DB=2", "-DA=1 2;-DB=2"),
        ("NVCC_APPEND_FLAGS", "-G -Xptxas -O0 -Xptxas -v", "-Xptxas -v"),
        ("RUSTFLAGS", "-C opt-level=0 -Ctarget-cpu=native", "-Ctarget-cpu=native"),
    ],
)
@pytest.mark.quick
def test_only_conflicting_flags_are_removed(name, before, after):
    assert without_conflicts({name: before}) == {name: after}
