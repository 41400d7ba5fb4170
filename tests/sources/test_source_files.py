"""What counts as the sources, and what changes their key."""

import os

import pytest

import shipway
from shipway.errors import ToolError, UsageError
from shipway.sources.staging import read_sources
from support import cli_json, commit, need, need_linux, pipeline, run, write

PYPROJECT = '[build-system]\nrequires = ["setuptools>=77"]\n[project]\nname = "demo"\nversion = "1"\n'


@pytest.fixture
def project(tmp_path):
    need("git")
    files = {"pyproject.toml": PYPROJECT, "demo/__init__.py": "", ".gitignore": "dist\n"}
    pipeline(write(tmp_path / "project", files | {"data/table.csv": "1"}), "abi: pure\nsdist: false")
    return commit(tmp_path / "project")


def sources(project, output="dist"):
    return read_sources(shipway.load(project / "release.yml"), project / output)


def test_moving_a_tag_changes_the_key(project):
    write(project, {"pyproject.toml": PYPROJECT.replace('version = "1"', 'dynamic = ["version"]')})
    commit(project, "v1.0")
    commit(write(project, {"new.txt": ""}))
    before = sources(project).build_key
    run("git", "tag", "-f", "v1.0", "HEAD", cwd=project)
    assert sources(project).build_key != before


def test_a_checkout_that_git_refuses_or_cannot_read_stops_the_build(project, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with pytest.raises(ToolError, match="dubious ownership"):
        sources(project)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ToolError, match="git is missing"):
        sources(project)


def test_an_output_folder_that_would_hide_data_is_refused(project):
    with pytest.raises(UsageError, match=r"such as table\.csv"):
        sources(project, "data")
    commit(write(project, {"out/.gitkeep": "", "out/README.md": ""}))
    assert "out/.gitkeep" not in sources(project, "out").hashes


def test_a_name_that_is_not_utf8(project):
    need_linux()
    run("git", "rm", "-rq", "data", cwd=project)
    write(project, {os.fsdecode(b"caf\xe9.txt"): ""})
    assert cli_json("build", "release.yml", cwd=project)["source"]["untracked"] == ["caf\\udce9.txt"]


@pytest.mark.quick
def test_a_large_file_has_one_digest_whatever_its_line_ends(tmp_path):
    digests = set()
    for name, end in (("unix", b"\n"), ("windows", b"\r\n")):
        content = bytes((1 << 20) - 1) + end + b"a\r"
        pipeline(write(tmp_path / name, {"large.txt": content}))
        digests.add(sources(tmp_path / name).source.digest)
    assert len(digests) == 1
