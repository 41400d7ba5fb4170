"""Builds by the real cibuildwheel, in a real container."""

import json
import os
import shutil
import subprocess
import time

import pytest

from container_engine import IMAGES
from pypi_server import PyPI
from servers import private_index
from shipway.errors import MissingToolError
from shipway.host import containers
from support import (
    SOURCES,
    THIS_PYTHON,
    cli,
    cli_json,
    command,
    copy_sample,
    members,
    pipeline,
    run,
    setuptools_project,
    smoke_results,
    wheel,
    write,
)


def containers_with(engine, text):
    """The containers that mount a path with this text in it. Other tests have their own at the same time."""
    rows = json.loads(
        run(shutil.which("podman", path=engine["PATH"]), "ps", "--all", "--format=json", env=os.environ | engine)
    )
    return [row for row in rows if text in str(row["Mounts"])]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("answers", "preferred", "chosen"),
    [
        ({"podman": "Podman Engine"}, "docker", "podman"),
        ({"docker": "Docker Engine", "podman": "Podman Engine"}, "podman", "podman"),
        ({"docker": "Docker Engine", "podman": "Podman Engine"}, "docker", "docker"),
        ({"docker": "Podman Engine", "podman": "Podman Engine"}, "docker", "podman"),
    ],
)
def test_the_engine_is_one_that_answers(monkeypatch, answers, preferred, chosen):
    monkeypatch.setattr(containers.tools, "which", answers.get)
    monkeypatch.setattr(containers, "output_of", lambda words: answers[words[0]])
    containers.why_not_running.cache_clear()
    assert containers.running_engine(preferred) == chosen
    monkeypatch.setenv("CIBW_CONTAINER_ENGINE", "nerdctl")
    with pytest.raises(MissingToolError, match="nerdctl is not installed"):
        containers.running_engine()


def test_a_whole_release_with_a_private_index_and_files_that_the_sdist_lacks(tmp_path, engine):
    for version in "12":
        helper = {"helper.py": f"VERSION = {version}"}
        wheel(tmp_path / "private", helper, "any", "shipway-test-helper", version, python="py3-none")
    own = f"""[tool.cibuildwheel]
    environment = {{CFLAGS = "-DANSWER=5"}}
    before-all = "sh {{package}}/tools/prepare.sh"
    test-command = "python {{project}}/tools/check.py"
    # {time.time_ns()}"""
    project = setuptools_project(tmp_path / "project", own)
    checks = """
    import helper, os, sys
    assert helper.VERSION == 1
    assert "bdist_wheel" not in sys.argv or os.environ["DEFINES"] == "USE_FOO=ON\\ndone"
    assert os.environ["GIVEN_TOKEN"] and "open-" "sesame" not in str(os.environ)
    """
    setup = "\n".join(map(str.strip, checks.splitlines())) + (project / "setup.py").read_text()
    requires = (
        (project / "pyproject.toml").read_text().replace('"setuptools>=77"', '"setuptools", "shipway-test-helper"')
    )
    files = {"tools/prepare.sh": "true", "tools/check.py": "import demo", "setup.py": setup, "pyproject.toml": requires}
    text = f"""
    variants: {{own: {{name: demo-own}}}}
    overrides: {{image: {IMAGES["x86_64"]}}}
    environment: {{DEFINES: "USE_FOO=ON\\ndone"}}
    pass-secrets: GIVEN_TOKEN
    trials: [clean, sdist]
    smoke: {{run: [python, -c, "import demo; assert demo.answer() == 5"]}}
    """
    file = pipeline(write(project, files), text, "RelWithDebInfo")
    write(tmp_path, {"limits/outer.txt": "-c inner.txt", "limits/inner.txt": "shipway-test-helper<2"})
    with PyPI(lag=2) as pypi, private_index(tmp_path / "private", "open-sesame") as index:
        limits = dict.fromkeys(("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT"), str(tmp_path / "limits/outer.txt"))
        variables = engine | pypi.variables | limits | {"PIP_EXTRA_INDEX_URL": index, "GIVEN_TOKEN": "for-the-build"}
        variables["CIBW_MANYLINUX_X86_64_IMAGE"] = "localhost/another-image"
        result = cli_json("release", file, "--output", tmp_path / "dist", "--strict", env=variables)
    built = next(file for file in result["files"] if file["kind"] == "wheel")
    assert (built["builder"], built["tools"]["image"]) == ("cibuildwheel", IMAGES["x86_64"])
    assert built["verdicts"][0]["verdict"] == "optimized"
    assert sorted(pypi.files) == ["demo-1.0.tar.gz", built["name"]]
    assert [trial["status"] for cell in result["cells"] for trial in cell["trials"]] == ["passed", "passed"]


def test_an_interrupted_build_leaves_no_container(tmp_path, engine):
    (mark := tmp_path / "started").mkdir()
    own = f"""[tool.cibuildwheel]
    container-engine = "podman; create_args: --volume={mark}:/{tmp_path.name}"
    before-all = "touch /{tmp_path.name}/now && sleep 600"
    """
    file = pipeline(setuptools_project(tmp_path / "project", own), "sdist: false")
    with subprocess.Popen(command("build", file, "-o", tmp_path / "dist"), env=os.environ | engine) as process:
        while not (mark / "now").exists():
            assert process.poll() is None
            time.sleep(0.1)
        assert len(containers_with(engine, tmp_path.name)) == 1
        process.terminate()
    assert (process.returncode, containers_with(engine, tmp_path.name)) == (130, [])


def test_a_shell_in_a_container_has_what_the_steps_made(tmp_path, engine):
    file = pipeline(setuptools_project(tmp_path), "before: touch made")
    cell = cli_json("plan", file, env=engine)["cells"][0]["id"]
    script = 'echo "$PWD" "$CMAKE_BUILD_TYPE"; ls made; exit 5'
    inside = cli("shell", file, "--cell", cell, "--", "sh", "-c", script, env=engine, status=5)
    assert inside.stdout == "/project Release\nmade\n"
    assert containers_with(engine, "shipway-shell") == []


@pytest.mark.exhaustive
def test_the_sample_builds_in_a_container(tmp_path, engine):
    file = copy_sample(tmp_path, f"python: '{THIS_PYTHON}'\nplatforms: linux-x86_64\nbuilder: cibuildwheel")
    # cibuildwheel audits an abi3 wheel with a virtualenv that it downloads from the web.
    offline = engine | {"CIBW_AUDIT_COMMAND": ""}
    result = cli_json("build", file, "--variant=cpu", "--platform=linux-x86_64", "-o", tmp_path / "dist", env=offline)
    assert [file["builder"] for file in result["files"]] == ["cibuildwheel"]
    assert list(smoke_results(result).values()) == [[("passed", "native")] * 2]


SAXPY = {
    "pyproject.toml": """
        [build-system]
        requires = ["scikit-build-core"]
        build-backend = "scikit_build_core.build"
        [project]
        name = "demo"
        version = "1.0"
        [tool.scikit-build]
        wheel.py-api = "py3"
        """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.24)
        project(demo CXX)
        enable_language(CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_library(demo SHARED kernel.cu version.cpp)
        target_link_libraries(demo PRIVATE CUDA::cudart)
        set_target_properties(demo PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
        install(TARGETS demo DESTINATION demo)""",
    "kernel.cu": (SOURCES / "kernel.cu").read_bytes(),
    "version.cpp": "#include <cuda_runtime.h>\nstatic_assert(CUDART_VERSION == 12080);\n",
}


def test_a_cuda_version_that_has_no_image_is_mounted_from_conda_forge(tmp_path, engine):
    text = "sdist: false\nvariants: {gpu: {accelerator: cuda, cuda: '12.8', architectures: 70}}"
    result = cli_json("build", pipeline(write(tmp_path / "p", SAXPY), text), "-o", tmp_path / "dist", env=engine)
    (file,) = result["files"]
    assert (file["builder"], file["verdicts"][1]["architectures"]) == ("cibuildwheel", ["sm_70", "compute_70"])
    assert b"libcudart.so.12" in members(tmp_path / "dist" / file["name"])["demo/libdemo.so"]
    assert file["tools"]["image"] == IMAGES["x86_64"]


def test_a_32_bit_wheel_is_tested_and_tried_in_the_container_that_built_it(tmp_path, engine):
    own = f'dependencies = ["shipway-test-helper"]\n    # {time.time_ns()}'
    for version in "12":
        wheel(tmp_path / "index", {"helper.py": ""}, "any", "shipway-test-helper", version, python="py3-none")
    check = "import demo, helper, platform, sys\nassert (sys.maxsize, platform.machine()) == (2**31 - 1, 'i686')"
    tests = "[{run: 'python {project}/check.py'}, {run: python -c 'import os; os.abort()'}]"
    project = write(setuptools_project(tmp_path / "project", own), {"check.py": check})
    file = pipeline(project, f"platforms: linux-i686\nsdist: false\nsmoke: {tests}")
    variables = engine | {"PIP_FIND_LINKS": str(tmp_path / "index")}
    assert "will not run here" not in cli("plan", file, env=variables).stdout
    (cell,) = cli_json("build", file, "--trials", "-o", tmp_path / "dist", env=variables, status=1)["cells"]
    assert [(test["status"], test["where"]) for test in cell["smoke"]] == [
        ("passed", "container"),
        ("failed", "container"),
    ]
    assert "SIGABRT" in cell["smoke"][1]["reason"]
    assert [trial["trial"] for trial in cell["trials"] if trial["status"] == "passed"] == ["clean", "lowest"]
