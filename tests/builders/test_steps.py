"""Steps before the backend, and the compiler cache, under each builder."""

import time

import pytest

from support import (
    EXTENSION,
    THIS_PYTHON,
    THREE,
    cli,
    cli_json,
    members,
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
install(TARGETS outside)
install(FILES outside.h DESTINATION include)
"""
STEPS = """
before:
  - cmake -S outside -B made -DBUILD_SHARED_LIBS={shared} -DCMAKE_INSTALL_LIBDIR=lib
  - cmake --build made
  - cmake --install made --prefix {{prefix}}
  - run: [python, -c, "open('generated.py', 'w').write('VERSION = \\"{{version}}\\"')"]
smoke: {{run: [python, -c, "import demo, generated; assert (demo.answer(), generated.VERSION) == (7, '1.0')"]}}
sdist: false
"""


def project(folder, shared, more=""):
    setup = 'setup(ext_modules=[Extension("demo", ["demo.c"], libraries=["outside"])], py_modules=["generated"])'
    files = {
        "outside/CMakeLists.txt": LIBRARY,
        "outside/outside.h": "int seven(void);",
        "outside/outside.c": f"{THREE}\n#ifdef _WIN32\n__declspec(dllexport)\n#endif\nint seven(void) {{ return 7; }}",
        "demo.c": f"#include <outside.h>\n#define ANSWER seven()\n{EXTENSION}",
        "setup.py": f"from setuptools import Extension, setup\n{setup}\n# {time.time_ns()}\n",
    }
    return pipeline(write(setuptools_project(folder / "my project"), files), STEPS.format(shared=shared) + more)


def verdicts_of(result):
    return {row["verdict"] for file in result["files"] for row in file["verdicts"]}


@pytest.mark.parametrize("shared", ["ON", "OFF"])
def test_an_outside_library_is_optimized_and_bundled_for_every_system(sample_toolchains, tmp_path, shared):
    need_linux("wine")
    file = project(tmp_path, shared, "platforms: [linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64]")
    result = cli_json("build", file, "-o", tmp_path / "dist", "--strict", env={"CFLAGS": "-O0"})
    assert verdicts_of(result) == {"optimized"}
    assert [len(file["verdicts"]) for file in result["files"]] == [2 if shared == "ON" else 1] * 4
    assert [runs[0][0] for runs in smoke_results(result).values()] == ["passed", "passed", "passed", "not run"]


def test_a_library_that_drops_the_flags_fails_the_gate(tmp_path):
    need_linux("gcc")
    file = project(tmp_path, "ON")
    write(file.parent, {"outside/CMakeLists.txt": f"{LIBRARY}target_compile_options(outside PRIVATE -O0)"})
    assert "liboutside" in cli("build", file, "-o", tmp_path / "dist", status=1).stdout


@pytest.mark.parametrize("builder", ["host", "cibuildwheel"])
def test_cells_share_what_the_steps_made(tmp_path, engine, builder):
    file = project(tmp_path, "ON", f"builder: {builder}\nvariants: {{one: {{}}, two: {{name: demo-two}}}}")
    result = cli_json("build", file, "-o", tmp_path / "dist", "--strict", env=engine)
    assert list(smoke_results(result).values()) == [[("passed", "native")]] * 2
    logs = [log.read_text() for log in (tmp_path / "dist" / "logs").glob(f"*{THIS_PYTHON[2:]}.log")]
    assert sorted("-- Installing:" in log for log in logs) == [False, True]
    assert all(any("liboutside" in name for name in members(wheel)) for wheel in (tmp_path / "dist").glob("*.whl"))


def test_a_step_that_fails_fails_the_cell_with_its_words(tmp_path):
    file = pipeline(setuptools_project(tmp_path), "abi: pure\nbefore: {run: [python, -c, 'exit(\"no luck\")']}")
    assert "no luck" in cli("build", file, "-o", tmp_path / "dist", status=1).stdout


def test_cibuildwheels_own_commands_are_not_passed_over_in_silence(tmp_path):
    need_linux("gcc")
    file = pipeline(setuptools_project(tmp_path, '[tool.cibuildwheel]\n    before-all = "make"'), "sdist: false")
    assert "does not run cibuildwheel's before-all" in cli("build", file, "-o", tmp_path / "dist").stdout


@pytest.mark.parametrize("builder", ["host", "cibuildwheel"])
def test_the_compiler_cache_serves_a_second_build(tmp_path, engine, builder):
    file = pipeline(setuptools_project(tmp_path / "p"), f"builder: {builder}\ncompiler-cache: ccache\nsdist: false")
    environment = engine | {"SHIPWAY_COMPILER_CACHE_DIR": str(tmp_path / "compiled")}
    store = write(tmp_path / "compiled" / "ccache", {"ccache.conf": "stats_log = $CCACHE_DIR/results"})
    for _ in range(2):
        write(file.parent, {"README": str(time.time_ns())})
        cli("build", file, "-o", tmp_path / "dist", env=environment)
    first, second = (store / "results").read_text().split("# demo.c")[1:]
    assert ("cache_hit" in first, "cache_hit" in second) == (False, True)
