"""A staged copy gives the version and the files that the user's own checkout would."""

import sys
import tarfile

import pytest

from support import cli, cli_json, commit, members, pipeline, run, write

SCM = """
[build-system]
requires = ["setuptools>=77", "setuptools-scm"]
[project]
name = "demo"
dynamic = ["version"]
[tool.setuptools_scm]
"""
PLAIN = '[build-system]\nrequires = ["setuptools>=77"]\n[project]\nname = "demo"\nversion = "1.0"\n'


@pytest.fixture
def repository(tmp_path):
    vendored = commit(write(tmp_path / "vendored", {"answer.h": "1\n"}))
    files = {"pyproject.toml": SCM, "src/demo.py": "A = 1\n", "dist/.gitignore": "*\n!.gitignore\n"}
    root = pipeline(write(tmp_path / "project", files), "abi: pure").parent
    run("git", "init", "-q", cwd=root)
    run("git", "-c", "protocol.file.allow=always", "submodule", "add", vendored, "third party/lib", cwd=root)
    return commit(root, "v2.0")


def sdist_version(root):
    return cli_json("build", "release.yml", "--cell", "sdist", cwd=root)["version"]


def names_in(folder):
    with tarfile.open(next(folder.glob("*.tar.gz"))) as sdist:
        return {name.partition("/")[2] for name in sdist.getnames()}


def test_an_sdist_holds_what_git_lists_with_submodules_and_added_files(repository, tmp_path):
    run("git", "add", "notes.txt", cwd=write(repository, {"notes.txt": "new"}))
    run("git", "rm", "-qr", "dist", cwd=repository)
    assert sdist_version(repository).startswith("2.1.dev0+")
    ours = names_in(repository / "dist")
    assert {"third party/lib/answer.h", "notes.txt"} <= ours
    run(sys.executable, "-m", "build", "--sdist", "--installer=uv", "--outdir", tmp_path / "by-hand", repository)
    assert ours == names_in(tmp_path / "by-hand")


def test_a_clean_checkout_keeps_its_version_however_git_is_set_up(repository):
    for setting in (("core.autocrlf", "true"), ("core.filemode", "false")):
        run("git", "config", *setting, cwd=repository)
    (repository / "src" / "demo.py").unlink()
    run("git", "checkout", "src", cwd=repository)
    (repository / "pyproject.toml").chmod(0o755)
    assert sdist_version(repository) == "2.0"
    run("git", "submodule", "deinit", "--all", cwd=repository)
    assert sdist_version(repository) == "2.0"


@pytest.mark.parametrize("edited", ["src/demo.py", "third party/lib/answer.h"])
def test_an_edit_shows_in_the_version(repository, edited):
    assert sdist_version(write(repository, {edited: "2\n"})).startswith("2.1.dev0+")


@pytest.mark.parametrize("module", ["demo.py", "demo/__init__.py"])
def test_setuptools_does_not_take_the_pipelines_for_a_package(tmp_path, module):
    assert (
        'rename the folder to "ci"'
        in cli("init", "--no-index", write(tmp_path, {"pyproject.toml": PLAIN, module: ""})).stdout
    )
    cli("build", "pipelines/release.yml", cwd=tmp_path)
    assert [name for name in members(next(tmp_path.glob("dist/*.whl"))) if "dist-info" not in name] == [module]


def test_builds_that_saw_other_untracked_files_are_not_merged(tmp_path):
    root = commit(pipeline(write(tmp_path / "p", {"pyproject.toml": PLAIN, "demo/a.py": ""}), "abi: pure").parent)
    cli("build", "release.yml", "--cell", "sdist", "-o", tmp_path / "parts" / "a", cwd=root)
    write(root, {"demo/stray.py": ""})
    cli("build", "release.yml", "--cell", "cpu-any-py3", "-o", tmp_path / "parts" / "b", cwd=root)
    assert "does not track: demo/stray.py" in cli("collect", "parts", cwd=tmp_path, status=1).stderr
