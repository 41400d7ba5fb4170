"""A git-ignored file that a build would pack stops it, and a leftover does not."""

import pytest

import dotnet_projects
import shipway
from container_engine import IMAGES
from shipway.sources.staging import read_sources
from support import cli, commit, members, need_compiler, pipeline, setuptools_project, write

PACKAGE_DATA = '[tool.setuptools.package-data]\ndemo = ["*.json", "*.so", "*.c"]\n'
SCM = (
    '[build-system]\nrequires = ["setuptools>=77", "setuptools-scm"]\n[project]\nname = "demo"\ndynamic = ["version"]\n'
)
SCM += '[tool.setuptools_scm]\nversion_file = "src/demo/_version.py"\n'
LEFTOVERS = [
    "src/demo/_c.cpython-311-x86_64-linux-gnu.so",
    "src/demo/_c.abi3.so",
    "src/demo/_c.cp311-win_amd64.pyd",
    "src/demo/_c.c",
    "src/demo/__pycache__/a.cpython-311.pyc",
    "src/demo/.DS_Store",
    "src/demo.egg-info/PKG-INFO",
    "build/lib/demo/a.json",
]


def ignoring(project, names):
    commit(write(project, {".gitignore": "\n".join(names)}), "v1.0")
    return write(project, dict.fromkeys(names, "0"))


@pytest.fixture
def package(tmp_path):
    files = {"pyproject.toml": SCM + PACKAGE_DATA, "src/demo/__init__.py": "", "src/demo/_c.pyx": ""}
    return pipeline(write(tmp_path / "project", files), "abi: pure\nsdist: false").parent


def test_the_files_that_the_backend_would_pack_are_named(package, tmp_path):
    ignoring(package, [*(f"src/demo/{name}" for name in ("a.json", "libb.so", "made.py", "notes.txt")), *LEFTOVERS])
    shown = cli("build", package / "release.yml", cwd=tmp_path, status=1).output
    assert "would lack src/demo/a.json, src/demo/libb.so" in shown
    assert "src/demo/made.py, which git ignores" in shown


def test_leftovers_cost_no_second_build(package, tmp_path):
    ignoring(package, [*LEFTOVERS, "src/demo/_version.py", "htmlcov/index.html"])
    assert read_sources(shipway.load(package / "release.yml"), tmp_path / "dist").ignored == ("src/demo/_version.py",)
    cli("build", package / "release.yml", cwd=tmp_path)
    assert "building again" not in (tmp_path / "dist/logs/cpu-any-py3.log").read_text(encoding="utf-8")


def test_a_file_that_the_backend_does_not_pack_changes_nothing(tmp_path):
    need_compiler()
    file = pipeline(setuptools_project(tmp_path / "project"), "sdist: false")
    ignoring(file.parent, ["src/notes.txt"])
    cli("build", file, "--no-cache", cwd=tmp_path)
    assert "building again" in next(tmp_path.glob("dist/logs/cpu-*.log")).read_text(encoding="utf-8")
    assert not [name for name in members(next(tmp_path.glob("dist/*.whl"))) if "notes" in name]


@pytest.mark.exhaustive
def test_a_container_that_restores_the_steps_tree_sees_them_too(engine, tmp_path):
    setup = "from setuptools import *\nsetup(ext_modules=[Extension('demo', ['demo.c'])], packages=['a'])"
    project = setuptools_project(tmp_path / "project")
    settings = f"sdist: false\nbuilder: cibuildwheel\nbefore: python -V\noverrides: {{image: {IMAGES['x86_64']}}}"
    file = pipeline(write(project, {"setup.py": setup, "a/__init__.py": ""}), settings)
    ignoring(project, ["a/made.py", "a/notes.txt"])
    assert "would lack a/made.py, which" in cli("build", file, cwd=tmp_path, env=engine, status=1).output


@pytest.mark.usefixtures("sample_toolchains")
def test_msbuild_says_which_files_it_would_pack(tmp_path):
    packs = '<Content Include="runtimes/**" PackagePath="%(Identity)" Pack="true" />'
    files = {"cs/Tally/Tally.csproj": dotnet_projects.csproj(items=packs)}
    file = dotnet_projects.project(tmp_path / "project", "dotnet: {project: cs/Tally/Tally.csproj, cmake: .}", files)
    library = "cs/Tally/runtimes/linux-x64/native/libvendor.so"
    ignoring(file.parent, [library, "cs/Tally/notes.txt", "cs/Tally/bin/Debug/Tally.dll"])
    managed = next(cell.id for cell in shipway.plan(file).cells if cell.name == "Tally.Managed")
    assert f"would lack {library}, which" in cli("build", file, "--cell", managed, cwd=tmp_path, status=1).output
    (file.parent / library).unlink()
    cli("build", file, "--cell", managed, cwd=tmp_path)
