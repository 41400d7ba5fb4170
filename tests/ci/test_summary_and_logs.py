"""The job's summary is the last word on a run, and the logs that its report names are kept."""

import os
import re
import shutil

import pytest
import yaml

from github_runner import Run
from support import cli, commit, copy_sample, need_linux, pipeline, pure_project, run, write

PULL_REQUEST = {"event_name": "pull_request", "ref_type": "branch"}


def executed(tmp_path, jobs="{}", smoke="python -c 'import demo'"):
    """Run a small project's workflow for a pull request, and return the run and its summary."""
    home = pure_project(tmp_path / "repository")
    settings = f"""
    python: "3.11"
    abi: pure
    smoke: {{run: "{smoke}"}}
    ci: {{install: ., lock: false, jobs: {jobs}}}
    """
    cli("ci", pipeline(home, settings), "--provider", "github")
    done = Run(commit(home), ".github/workflows/release.yml", tmp_path / "run", PULL_REQUEST, {}, {})
    summary = (tmp_path / "run" / "summary.md").read_text(encoding="utf-8")
    assert summary.count("## shipway:") == 1
    return done, summary


def test_the_summary_has_the_trials_that_only_the_rehearsal_runs(tmp_path):
    done, summary = executed(tmp_path)
    assert summary.startswith("## shipway: passed"), done.log
    assert re.search(r"(?m)^\| demo.*tar.*passed", summary), summary


def test_a_failed_rehearsal_is_the_summary_and_the_reports_logs_are_kept(tmp_path):
    late = "{collect: {env: {LATE: '1'}}}"
    done, summary = executed(tmp_path, late, """python -c 'import os; assert not os.getenv(\\"LATE\\")'""")
    assert (done.results["build"], done.results["collect"]) == ("success", "failure"), done.log
    assert summary.startswith("## shipway: failed")
    assert "A smoke test failed" in summary
    logs = re.findall(r'href="(logs/[^"]+)"', (done.artifacts / "report" / "report.html").read_text(encoding="utf-8"))
    assert logs
    assert all("AssertionError" in (done.artifacts / "report" / log).read_text(encoding="utf-8") for log in logs)


@pytest.mark.parametrize("jobs", ["collect: {before: %s}", "collect: {after: %s}", "build: {after: %s}"])
def test_a_failure_that_no_report_knows_of_is_no_pass(tmp_path, jobs):
    done, summary = executed(tmp_path, "{%s}" % (jobs % "{run: exit 1}"))
    assert summary.startswith("## shipway: failed"), done.log
    assert not (done.artifacts / "report" / "report.html").exists()


@pytest.mark.parametrize(
    ("status", "earlier", "reported", "expected"),
    [
        ("Succeeded", "False", "passed", "passed, as reported"),
        ("Failed", "False", "failed", "failed, as reported"),
        ("Failed", "False", "passed", "failed\n"),
        ("Canceled", "False", "passed", "failed\n"),
        ("Succeeded", "True", "passed", "failed\n"),
    ],
)
def test_azures_summary_comes_last_and_follows_the_jobs(tmp_path, status, earlier, reported, expected):
    file = pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: ., lock: false}")
    job = yaml.safe_load(cli("ci", file, "--provider", "azure", "-o", "-").stdout)["jobs"][-2]
    assert "dependencies.build.result" in job["variables"]["earlierJobFailed"]
    writing, keeping = job["steps"][-2:]
    assert (writing["condition"], keeping["condition"]) == ("always()", "always()")
    assert keeping["publish"] == writing["env"]["REPORT"]
    write(tmp_path, {"report/summary.md": f"## shipway: {reported}, as reported", "dist/logs/a.log": ""})
    variables = {"REPORT": "report", "AGENT_JOBSTATUS": status, "EARLIERJOBFAILED": earlier}
    said = run(need_linux("bash"), "-c", writing["bash"], cwd=tmp_path, env=variables | {"PATH": os.defpath})
    assert said == "##vso[task.uploadsummary]report/summary.md\n"
    assert (tmp_path / "report" / "summary.md").read_text().startswith(f"## shipway: {expected}")
    assert (tmp_path / "report" / "logs" / "a.log").is_file()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("provider", "kept"),
    [("github", r"always\(\) }}\n.*\n.*\n +path: .*dist"), ("azure", r"dist/logs\n.*\n.*not\(succeeded\(\)\)")],
)
def test_every_job_that_builds_or_tests_keeps_its_logs_when_it_fails(tmp_path, provider, kept):
    file = copy_sample(tmp_path, "ci: {gpu-runner: gpu}")
    workflow = cli("ci", file, "--provider", provider, "-o", "-").stdout
    jobs = dict(re.findall(r"(?ms)^  (?:- job: )?(\w+):?\n(.*?)(?=^  \S|\Z)", workflow))
    for name in ("build", "nuget", "dotnet", "gpu"):
        assert re.search(kept, jobs[name]), name
    assert all("dist/logs" in jobs[name] for name in ("dotnet", "gpu"))


def test_the_log_of_a_test_that_failed_on_another_machine_is_collected(tmp_path):
    smoke = """smoke: {run: "python -c 'import os; assert not os.getenv(\\"LATE\\")'"}"""
    file = pipeline(pure_project(tmp_path / "project"), f"abi: pure\nsdist: false\n{smoke}")
    cli("build", file, "-o", tmp_path / "built")
    for name, late in (("a", "1"), ("b", "")):
        folder = shutil.copytree(tmp_path / "built", tmp_path / "smoke" / name)
        cli("smoke", folder, "--pipeline", file, env={"LATE": late}, status=len(late))
    cli("collect", tmp_path / "built", "--smoke-results", tmp_path / "smoke", "-o", tmp_path / "all", status=1)
    assert "AssertionError" in (tmp_path / "all" / "logs" / "cpu-any-py3.smoke.log").read_text(encoding="utf-8")
