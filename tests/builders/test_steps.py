"""Steps before the backend, and the compiler cache, under each builder."""

import re
import time

from extension_builds import counting_ccache
from support import (
    EXTENSION,
    THREE,
    cli,
    cli_json,
    need_linux,
    pipeline,
    setuptools_project,
    smoke_results,
    write,
)

LIBRARY = """
cmake_minimum_required(VERSION 3.20)
project(outside C)
set(CMAKE_WINDOWS_EXPORT_ALL_SYMBOLS OFF)
add_library(outside outside.c)
add_library(inside STATIC inside.c)
set_target_properties(inside PROPERTIES POSITION_INDEPENDENT_CODE ON)
install(TARGETS outside inside)
install(FILES outside.h DESTINATION include)
"""
STEPS = """
before:
  - cmake -S outside -B made -DBUILD_SHARED_LIBS=ON -DCMAKE_INSTALL_LIBDIR=lib
  - cmake --build made
  - cmake --install made --prefix {prefix}
  - run: [python, -c, "open('generated.py', 'w').write('VERSION = \\"{version}\\"')"]
smoke: {run: [python, -c, "import demo, generated; assert (demo.answer(), generated.VERSION) == (7, '1.0')"]}
sdist: false
"""


def project(folder, more=""):
    setup = (
        'setup(ext_modules=[Extension("demo", ["demo.c"], libraries=["outside", "inside"])], py_modules=["generated"])'
    )
    files = {
        "outside/CMakeLists.txt": LIBRARY,
        "outside/outside.h": "int seven(void), one(void);",
        "outside/inside.c": "int one(void) { return 1; }",
        "outside/outside.c": f"{THREE}\n#ifdef _WIN32\n__declspec(dllexport)\n#endif\nint seven(void) {{ return 7; }}",
        "demo.c": f"#include <outside.h>\n#define ANSWER seven() * one()\n{EXTENSION}",
        "setup.py": f"from setuptools import Extension, setup\n{setup}\n# {time.time_ns()}\n",
    }
    return pipeline(write(setuptools_project(folder / "my project"), files), STEPS + more)


def verdicts_of(result):
    return {row["verdict"] for file in result["files"] for row in file["verdicts"]}


def test_an_outside_library_is_optimized_and_bundled_for_every_system(sample_toolchains, tmp_path):
    need_linux("wine")
    file = project(tmp_path, "platforms: [linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64]")
    result = cli_json("build", file, "-o", tmp_path / "dist", "--strict", env={"CFLAGS": "-O0"})
    assert verdicts_of(result) == {"optimized"}
    assert [len(file["verdicts"]) for file in result["files"]] == [2] * 4
    assert [runs[0][0] for runs in smoke_results(result).values()] == ["passed", "passed", "passed", "not run"]


def test_a_library_that_drops_the_flags_fails_the_gate(tmp_path):
    need_linux("gcc")
    file = project(tmp_path)
    write(file.parent, {"outside/CMakeLists.txt": f"{LIBRARY}target_compile_options(outside PRIVATE -O0)"})
    assert "liboutside" in cli("build", file, "-o", tmp_path / "dist", status=1).stdout


def test_a_step_that_fails_fails_the_cell_with_its_words(tmp_path):
    file = pipeline(setuptools_project(tmp_path), "abi: pure\nbefore: {run: [python, -c, 'exit(\"no luck\")']}")
    assert "no luck" in cli("build", file, "-o", tmp_path / "dist", status=1).stdout


def test_cibuildwheels_own_commands_are_not_passed_over_in_silence(tmp_path):
    need_linux("gcc")
    file = pipeline(setuptools_project(tmp_path, '[tool.cibuildwheel]\n    before-all = "make"'), "sdist: false")
    assert "does not run cibuildwheel's before-all" in cli("build", file, "-o", tmp_path / "dist").stdout


def test_the_compiler_cache_serves_a_second_build(tmp_path):
    need_linux("gcc")
    file = pipeline(setuptools_project(tmp_path / "p"), "compiler-cache: ccache\nsdist: false")
    environment, hits = counting_ccache(tmp_path)
    # With this setting ccache would rewrite the paths that go into the binary.
    environment |= {"CCACHE_BASEDIR": "/", "CCACHE_LOGFILE": str(tmp_path / "ccache.log")}
    for _ in range(2):
        write(file.parent, {"README": str(time.time_ns())})
        cli("build", file, "-o", tmp_path / "dist", env=environment)
    assert hits() == [False, True]
    assert set(re.findall(r"base_dir = (.*)", (tmp_path / "ccache.log").read_text())) == {""}
