"""Notes on builds that succeed."""

import tarfile
import time

from support import EXTENSION, cli_json, commit, need_compiler, pipeline, setuptools_project, write


def notes(file, cell, env=None):
    result = cli_json("build", file, "--output", file.parent.parent / "out", *cell, env=env)
    return [note for record in result["cells"] for note in record["notes"]]


def test_an_sdist_that_lacks_an_untracked_file(tmp_path):
    project = setuptools_project(tmp_path / "project")
    file = pipeline(write(project, {"MANIFEST.in": "include .env\n"}))
    write(commit(project), {".env": "KEY=1"})
    assert notes(file, ["--cell", "sdist"]) == ["the sdist leaves out .env, which git does not track"]
    with tarfile.open(tmp_path / "out" / "demo-1.0.tar.gz") as sdist:
        assert {"demo-1.0/demo.c", "demo-1.0/.env"} & set(sdist.getnames()) == {"demo-1.0/demo.c"}
    commit(project)
    assert notes(file, ["--cell", "sdist"]) == []


def test_a_misspelt_cmake_variable_and_code_for_this_processor_alone(tmp_path):
    need_compiler()
    files = {
        "pyproject.toml": f"""
            # {time.time_ns()}
            [build-system]
            requires = ["scikit-build-core"]
            build-backend = "scikit_build_core.build"
            [project]
            name = "demo"
            version = "1.0"
            """,
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.18)
            project(demo C)
            option(DEMO_FAST "" OFF)
            find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
            python_add_library(demo MODULE demo.c WITH_SOABI)
            install(TARGETS demo DESTINATION .)
            """,
        "demo.c": EXTENSION,
    }
    text = "sdist: false\ncmake: {DEMO_FAST: ON, DEMO_FSAT: ON, CMAKE_CUDA_STANDARD: 17}"
    native, misspelt = notes(pipeline(write(tmp_path / "project", files), text), [], {"CFLAGS": "-march=native"})
    assert native.startswith("CFLAGS has -march=native")
    assert misspelt.startswith("CMake did not use DEMO_FSAT. ")
