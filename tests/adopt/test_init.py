import shutil

import pytest

import shipway
from support import ROOT, cli, cli_json, need_compiler, need_linux, setuptools_project, write

MATURIN = '[build-system]\nbuild-backend = "maturin"\n[project]\nname = "demo-py"\n'


def initialised(folder, *options):
    cli("init", "--no-index", folder, *options)
    return shipway.plan(folder / "pipelines" / "release.yml")


def test_the_samples_cuda_option_and_wrapper_are_found(sample_toolchains, tmp_path):
    plan = initialised(shutil.copytree(ROOT / "packaging" / "sample", tmp_path / "s"), "--platform", "linux-x86_64")
    cpu, gpu = (cell for cell in plan.cells if cell.kind == "wheel")
    assert (cpu.abi, cpu.cmake["SAMPLE_CUDA"], gpu.cmake["SAMPLE_CUDA"], gpu.name) == (
        "abi3",
        "OFF",
        "ON",
        "sample-gpu",
    )
    dotnet = plan.release.settings.dotnet
    assert (dotnet.project, dotnet.natives) == ("dotnet/Sample/Sample.csproj", ("samplecore",))


@pytest.mark.quick
def test_cibuildwheels_settings_give_the_matrix(tmp_path):
    settings = """requires-python = ">=3.11"
    [tool.cibuildwheel]
    build = ["cp310-*", "cp311-*", "cp313-*"]
    skip = "*-win32 *-macosx_x86_64"
    linux.archs = ["x86_64"]
    windows.archs = ["AMD64", "ARM64"]"""
    planned = initialised(setuptools_project(tmp_path, settings)).release.settings
    assert planned.python == ("3.11", "3.13")
    assert planned.platforms == ("linux-x86_64", "musllinux-x86_64", "windows-x86_64", "windows-arm64", "macos-arm64")


@pytest.mark.quick
def test_init_keeps_every_kind_of_python_and_the_tests_and_lists_the_rest(tmp_path):
    settings = """[tool.distutils.bdist_wheel]
    py-limited-api = "cp310"
    [tool.cibuildwheel]
    build = ["cp310-*", "cp314t-*", "pp311-*", "cp27-*"]
    enable = ["pypy"]
    before-all = "make lib"
    test-command = "pytest tests -q && python {package}/more.py"
    test-sources = ["tests"]
    test-groups = ["tests"]
    windows.test-command = "cd tests && pytest"
    macos.archs = ["universal2"]"""
    write(setuptools_project(tmp_path, settings), {".github/workflows/w.yml": "not: [a workflow"})
    said = cli("init", "--no-index", tmp_path).stdout
    plan = shipway.plan(tmp_path / "pipelines" / "release.yml")
    ids = {cell.id.removeprefix("cpu-") for cell in plan.cells}
    assert {"musllinux-aarch64-cp314t", "linux-x86_64-pp311", "macos-universal2-cp310", "windows-x86-cp310"} <= ids
    assert not {"musllinux-x86_64-pp311", "macos-universal2-pp311", "macos-arm64-cp310"} & ids
    assert [(" ".join(test.run), test.groups, test.platform) for test in plan.release.settings.smoke] == [
        ("pytest {project}/tests -q", ("tests",), ("macos-universal2", "*linux-*")),
        ("python {project}/more.py", ("tests",), ("macos-universal2", "*linux-*")),
    ]
    for left in ("before-all", "cd tests && pytest"):
        assert left in said
        assert left in (tmp_path / "pipelines" / "release.yml").read_text()


@pytest.mark.parametrize(
    ("cmake", "cpu", "gpu"),
    [
        ('option(X_NO_CUDA "" OFF)', {"X_NO_CUDA": "ON"}, {"X_NO_CUDA": "OFF"}),
        ('option(CUDA_DEBUG "")\noption(X_USE_GPU "")', {"X_USE_GPU": "OFF"}, {"X_USE_GPU": "ON"}),
        (
            'option(X_CUDA_OPTIONAL "" ON)',
            {"X_CUDA_OPTIONAL": "ON", "CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit": "ON"},
            {"X_CUDA_OPTIONAL": "OFF"},
        ),
        (
            'set(COMPUTE_BACKEND "cpu" CACHE STRING "")\nif(${COMPUTE_BACKEND} STREQUAL "cuda")\nendif()',
            {"COMPUTE_BACKEND": "cpu"},
            {"COMPUTE_BACKEND": "cuda"},
        ),
    ],
)
@pytest.mark.quick
def test_the_cuda_switch_is_set_the_right_way_round(tmp_path, cmake, cpu, gpu):
    plan = initialised(write(setuptools_project(tmp_path), {"CMakeLists.txt": cmake, "k.cu": ""}))
    assert [variant.cmake for variant in plan.release.settings.variants.values()] == [cpu, gpu]


@pytest.mark.parametrize("native", [True, False])
def test_the_pipeline_works_as_it_stands_even_with_a_computed_name(tmp_path, native):
    extension = "ext_modules=[Extension('demo', ['demo.c'])], " if native and need_compiler() else ""
    setup = (
        f"from setuptools import *\nsetup(name='-'.join(['my', 'demo']), version='1.0', {extension}py_modules=['a'])\n"
    )
    (setuptools_project(tmp_path) / "pyproject.toml").unlink()
    before = {*write(tmp_path, {"setup.py": setup, "a.py": ""}).iterdir()}
    plan = initialised(tmp_path)
    assert {*tmp_path.iterdir()} - before == {tmp_path / "pipelines"}
    assert (plan.cells[0].name, plan.cells[0].abi) == ("my-demo", "cpython" if native else "pure")
    assert cli_json("release", "pipelines/release.yml", "--dry-run", "--strict", cwd=tmp_path)["complete"]


@pytest.mark.quick
def test_nothing_is_overwritten(tmp_path):
    assert "holds no pyproject.toml" in cli("init", "--no-index", tmp_path, status=2).stderr
    write(setuptools_project(tmp_path), {"pipelines/release.yml": "mine"})
    assert "exists already" in cli("init", "--no-index", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "pipelines" / "release.yml").read_text() == "mine"


def test_doctor_says_what_builds_and_runs_here_and_what_to_install(sample_toolchains, tmp_path):
    need_linux("wine")
    cells = {cell["id"]: cell for cell in cli_json("doctor", cwd=ROOT)["cells"]}
    assert (cells["cpu-windows-x86_64-cp311"]["builder"], cells["cpu-windows-x86_64-cp311"]["runs"]) == (
        "cross",
        "wine",
    )
    assert cells["cpu-macos-arm64-cp311"]["not_run"] == "this machine cannot run code for macOS"
    bare = {"PATH": str(tmp_path), "SHIPWAY_CACHE_DIR": str(tmp_path), "DOTNET_ROOT": "", "SHIPWAY_NO_DOWNLOAD": "1"}
    report = cli("doctor", cwd=ROOT, env=bare).stdout
    assert "no: the .NET SDK is missing: put dotnet on PATH, or unset SHIPWAY_NO_DOWNLOAD" in report
    assert "only under wine: apt install wine" in report


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (["src/yaml/__init__.py", "src/yaml/inner/__init__.py", "tests/__init__.py"], "yaml"),
        (["tools/__init__.py", "Demo/__init__.py"], "Demo"),
        (["demolib.py", "release.py"], "demolib"),
        (["release.py"], "demo"),
        (["src/_priv/__init__.py"], "_priv"),
        (["dem.pyi"], "dem"),
    ],
)
@pytest.mark.quick
def test_the_suggested_smoke_test_imports_the_projects_package(tmp_path, files, name):
    initialised(write(setuptools_project(tmp_path), dict.fromkeys(files, "")))
    assert f'"import {name}"' in (tmp_path / "pipelines" / "release.yml").read_text()


@pytest.mark.quick
def test_settings_that_cibuildwheel_has_retired_do_not_stop_init(tmp_path):
    retired = 'enable = ["cpython-freethreading"]\nfree-threaded-support = true\nbuild = "cp314*-manylinux_x86_64"'
    pyproject = f'[project]\nname = "demo"\nversion = "1"\n[tool.cibuildwheel]\n{retired}'
    said = cli("init", "--no-index", write(tmp_path, {"pyproject.toml": pyproject, "setup.py": "ext_modules = []"}))
    assert "free-threaded-support: cibuildwheel no longer" in said.stdout
    assert "enable = cpython-freethreading: cibuildwheel no longer" in said.stdout
    assert 'python: ["3.14", "3.14t"]' in (tmp_path / "pipelines" / "release.yml").read_text(encoding="utf-8")


@pytest.mark.quick
@pytest.mark.parametrize(("table", "is_large"), [("", False), ("[tool.cibuildwheel]\nbuild = 'cp31*'", True)])
def test_init_says_when_it_took_over_a_large_matrix(tmp_path, table, is_large):
    setuptools_project(tmp_path, table)
    assert ("packages to build" in cli("init", "--no-index", cwd=tmp_path).stdout) == is_large


@pytest.mark.quick
@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"Cargo.toml": '[lib]\nname = "crate"', "pyproject.toml": MATURIN}, "crate"),
        ({"pyproject.toml": f'{MATURIN}[tool.maturin]\nmodule-name = "outer._inner"'}, "outer"),
        ({"src/bind.cpp": "NB_MODULE(bound, m) {}", "pyproject.toml": '[project]\nname = "demo-py"'}, "bound"),
    ],
)
def test_the_name_of_a_lone_extension_module_is_suggested(tmp_path, files, name):
    initialised(write(tmp_path, files))
    assert f'"import {name}"' in (tmp_path / "pipelines" / "release.yml").read_text()


@pytest.mark.quick
def test_the_project_is_found_in_a_subfolder(tmp_path):
    for name in ("tools", "examples/python", "bindings/python"):
        write(tmp_path / name, {"pyproject.toml": f'[project]\nname = "{name.replace("/", "-")}"'})
    assert initialised(write(tmp_path, {"pyproject.toml": "[tool.ruff]"})).cells[0].name == "bindings-python"
