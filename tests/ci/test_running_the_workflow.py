"""The generated GitHub workflow, run job by job, up to a publish on loopback."""

import pytest

from github_runner import Run
from servers import index_server
from support import cli, commit, copy_sample, pipeline, pure_project

SAMPLE = """
platforms: [linux-x86_64, windows-x86_64]
variants: {gpu: null}
smoke: {run: python -m sample.selftest, platform: linux-*}
"""
SMALL = """
python: "3.11"
abi: pure
variants: {cpu: {}, other: {name: demo-other}}
ci: {install: ., lock: false, tags: sample-v*}
"""
TAG = {"event_name": "push", "ref_type": "tag", "ref_name": "sample-v1.2.0"}


@pytest.fixture
def execute(tmp_path):
    repository = tmp_path / "repository"
    with index_server(tmp_path / "index") as url:
        variables = {"TWINE_REPOSITORY_URL": url, "SHIPWAY_NUGET_SOURCE": str(tmp_path / "feed")}
        secrets = {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"}

        def execute(github, file=None, drop=None):
            file = file or pipeline(pure_project(repository, version="1.2.0"), SMALL)
            cli("ci", file, "--provider", "github")
            commit(repository)
            run = Run(repository, f".github/workflows/{file.name}", tmp_path / "run", github, variables, secrets, drop)
            return run, [file.name for name in ("index", "feed") for file in (tmp_path / name).glob("*")]

        yield execute


def test_a_tag_publishes_the_whole_release(sample_toolchains, execute, tmp_path):
    run, published = execute(TAG, copy_sample(tmp_path / "repository", SAMPLE, "RelWithDebInfo"))
    assert set(run.results.values()) == {"success"}, run.log
    assert sorted(name.rpartition(".")[2] for name in published) == ["gz", *["nupkg"] * 2, "snupkg", *["whl"] * 2]
    assert (run.artifacts / "report" / "report.html").is_file()
    assert (run.artifacts / "receipt" / "receipt.json").is_file()
    assert (tmp_path / "run" / "summary.md").read_text(encoding="utf-8").startswith("## shipway: passed")


def test_a_pull_request_only_rehearses(execute):
    run, published = execute({"event_name": "pull_request", "ref_type": "branch", "ref_name": "$(touch x)"})
    assert (run.results["collect"], run.results["publish"], published) == ("success", "skipped", []), run.log
    assert "published (rehearsal)" in run.log


def test_with_one_build_job_dropped_nothing_is_published(execute):
    run, published = execute(TAG, drop="other-any-py3")
    assert (run.results["collect"], run.results["publish"], published) == ("failure", "skipped", []), run.log
    assert "Nothing fills the cell other-any-py3" in " ".join(run.log.split())


def test_a_tag_that_disagrees_with_the_version_stops_at_the_plan(execute):
    run, published = execute(TAG | {"ref_name": "sample-v1.3.0"})
    assert (run.results["plan"], run.results["publish"], published) == ("failure", "skipped", [])
    assert "disagrees with the version 1.2.0" in run.log
