import time
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

import shipway
from dotnet_projects import Consumer, project
from shipway.pipeline.nightly import nuget_nightly, python_nightly
from shipway.pipeline.versions import nuget_order, nuget_version
from shipway.release.publishing.nightly import nightly_of
from support import cli, cli_json, commit, members, pipeline, pure_project, run, write

STAMP, LATER = "20260102030405", "20260103000000"
VERSIONS = st.from_regex(r"[0-2]\.[0-2](\.[0-2])?((a|b|rc)[1-3])?", fullmatch=True)


@pytest.mark.parametrize(
    ("stated", "released", "expected"),
    [
        ("1.3.0", ["1.2.0", "junk"], "1.3.0"),
        ("1.2.0", ["1.2.0"], "1.2.1"),
        ("1.2", ["1.2", "1.2.post1"], "1.2.1"),
        ("1.3.0", ["1.3.0rc1"], "1.3.0rc2"),
        ("1.2.1.dev4+g1a2b3c4", ["1.2.0"], "1.2.1"),
    ],
)
@pytest.mark.quick
def test_the_version_leads_up_to_the_next_release(stated, released, expected):
    assert python_nightly(stated, released, STAMP) == f"{expected}.dev{STAMP}"


@given(VERSIONS, st.lists(VERSIONS, max_size=4))
@pytest.mark.quick
def test_pip_and_nuget_sort_a_nightly_alike(stated, released):
    tonight, tomorrow = (python_nightly(stated, released, stamp) for stamp in (STAMP, LATER))
    chain = [*sorted(released, key=Version)[-1:], tonight, tomorrow, tonight.partition(".dev")[0]]
    for key in (Version, lambda text: nuget_order(nuget_version(text))):
        assert all(key(one) < key(other) for one, other in pairwise(chain))


@pytest.mark.quick
def test_a_label_that_only_nuget_has_is_kept():
    assert nuget_nightly("2.0.0-preview.3", [], STAMP) == f"2.0.0-preview.3.dev.{STAMP}"
    assert nuget_nightly("2.0", ["2.0.0"], STAMP) == f"2.0.1-0.dev.{STAMP}"


def test_a_nightly_goes_to_its_own_place_once_for_each_revision(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-01-02T03:04:05Z")
    text = """
    abi: pure
    benchmarks: python -c pass
    variants: {cpu: {}, extra: {name: demo-extra, dependencies: "demo=={version}"}}
    publish: {pypi: {repository: ./site/releases}}
    ci: {nightly: {pypi: {repository: ./site/nightly}}}
    """
    file = pipeline(pure_project(tmp_path), text)
    commit(tmp_path, "v1.0")
    elsewhere = {"TWINE_REPOSITORY_URL": "./site/releases"}
    result = cli_json("release", file, "--nightly", "--strict", cwd=tmp_path, env=elsewhere)
    assert [(row["file"].split("-")[1], row["destination"]) for row in result["published"]] == [
        (f"1.0.1.dev{STAMP}", "site/nightly")
    ] * 2
    (extra,) = tmp_path.glob("site/nightly/demo-extra/*.whl")
    assert f"Requires-Dist: demo==1.0.1.dev{STAMP}" in str(members(extra))
    assert not run("git", "status", "--porcelain", "--untracked-files=no", cwd=tmp_path)
    assert "is there already" in cli("release", file, "--nightly", "-o", "unused", cwd=tmp_path).stderr
    assert not (tmp_path / "unused").exists()


@pytest.mark.exhaustive
def test_nuget_restores_a_nightly(sample_toolchains, tmp_path):
    text = "dotnet: {project: cs/Tally/Tally.csproj}\nci: {nightly: {nuget: {source: ../feed}}}\ntrials: []"
    file = project(tmp_path / "p", text)
    commit(file.parent, "v1.2.0")
    assert cli_json("release", file, "--nightly", cwd=file.parent)["version"].startswith("1.2.1-0.dev.20")
    assert "is there already" in cli("release", file, "--nightly", cwd=file.parent).stderr
    assert Consumer(tmp_path / "app", tmp_path / "feed", ["Tally"], version="*-*").run() == "41"


def commit_at(folder, monkeypatch, moment, tag=None):
    """Commit a change with this time, and return the version of its nightly."""
    monkeypatch.setenv("GIT_COMMITTER_DATE", moment)
    commit(write(folder, {"src/demo.py": f"# {time.time_ns()}"}), tag)
    return version_of_nightly(folder)


def version_of_nightly(folder):
    return Version(nightly_of(shipway.load(folder / "release.yml"), folder / "dist").release.nightly_version())


def test_nightlies_sort_as_their_commits_do_whatever_the_clocks_and_the_other_branches_say(tmp_path, monkeypatch):
    pipeline(tmp_path, "abi: pure")
    moments = ["2026-01-02T03:04:05Z", "2026-01-02T03:04:05Z", "2025-01-01T00:00:00Z"]
    versions = [commit_at(tmp_path, monkeypatch, moment) for moment in moments]
    versions.append(commit_at(tmp_path, monkeypatch, "2026-02-01T00:00:00Z", "v1.0"))
    assert all(one < other for one, other in pairwise(versions))
    run("git", "checkout", "--quiet", "HEAD~2", cwd=tmp_path)
    assert version_of_nightly(tmp_path) == versions[1]
    run("git", "clone", "--quiet", "--depth=1", tmp_path.as_uri(), "shallow", cwd=tmp_path)
    assert "--unshallow" in cli("plan", tmp_path / "shallow" / "release.yml", "--nightly", status=2).stderr


def test_a_nightly_is_refused_if_its_version_would_not_name_its_sources(tmp_path, monkeypatch):
    file = pipeline(
        write(pure_project(tmp_path), {".gitignore": "dist\nsite"}),
        "abi: pure\ntrials: []\nci: {nightly: {pypi: {repository: ./site}}}",
    )
    commit_at(tmp_path, monkeypatch, "2026-01-02T03:04:05Z")
    cli("release", file, "--nightly", cwd=tmp_path)
    write(tmp_path, {"src/new.py": ""})
    assert "untracked code" in cli("release", file, "--nightly", cwd=tmp_path, status=1).stderr
    (tmp_path / "src" / "new.py").unlink()
    write(tmp_path, {"src/demo.py": "edited = 1"})
    assert "uncommitted changes" in cli("release", file, "--nightly", cwd=tmp_path, status=1).stderr
    cli("build", file, "--nightly", "-o", "dist/dirty", cwd=tmp_path)
    assert "uncommitted changes" in cli("publish", "dist/dirty", cwd=tmp_path, status=1).stderr
    run(
        "git", "-c", "user.name=a", "-c", "user.email=a@example.invalid", "commit", "-qam", "x", "--amend", cwd=tmp_path
    )
    assert "in the same second" in cli("release", file, "--nightly", cwd=tmp_path, status=1).stderr
