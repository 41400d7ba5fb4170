"""The events that a project chooses for its workflow, and the jobs that it adds."""

import pytest
import yaml
from native_project import PROJECT

from github_runner import Run, expand, parse
from servers import index_server
from support import cli, commit, from_conda_forge, need, pipeline, run, write

START = "python: '3.11'\nabi: pure\nsdist: false\ntrials: []\nci:\n  install: .\n  lock: false\n"
JOBS = """
  jobs: {all: {env: {TWINE_PASSWORD: "{secret:UPLOAD}"}}}
  triggers: {pull-requests: [main, "!wip/*"], paths: "src/**", pushes: main, schedule: "0 3 * * 1"}
  extra-jobs:
    cpp-tests:
      runners: [ubuntu-24.04, windows-2025]
      env: {LICENCE: "{secret:LICENCE}"}
      steps: {run: ctest}
    large-tests: {needs: collect, steps: {run: ls dist/*.whl}}
    lint: {required: false, steps: {run: ruff check}}
    docs: {needs: publish, steps: {run: make docs}}
"""
CALLED = """    called:
      {workflow: ./.github/workflows/tests.yml, with: {long: true, name: '3.10', count: 2}, secrets: LICENCE}
"""
TESTS = """
on:
  workflow_call:
    inputs: {long: {type: boolean}, name: {type: string}, count: {type: number}}
    secrets: {LICENCE: {required: false}}
jobs: {test: {runs-on: ubuntu-24.04, steps: [{run: "true"}]}}
"""


def generated(folder, text, provider="github"):
    return cli("ci", pipeline(folder, START + text.lstrip("\n")), "--provider", provider, "-o", "-").stdout


def test_the_validators_accept_every_trigger_and_job(tmp_path):
    files = {".github/workflows/tests.yml": TESTS, ".git/HEAD": ""}
    for number, text in enumerate([JOBS + CALLED, "  triggers: {publish: github-release, merge-queue: true}"]):
        files[f".github/workflows/{number}.yml"] = generated(tmp_path, text)
    for number, text in enumerate([JOBS, "  triggers: {publish: manual, pull-requests: []}"]):
        files[f"azure{number}.yml"] = generated(tmp_path, text, "azure")
    workflows = sorted(write(tmp_path, files).glob(".github/workflows/[01].yml"))
    run(from_conda_forge("actionlint", "actionlint"), *workflows, cwd=tmp_path)
    run(need("zizmor"), "--offline", "--strict-collection", "--min-severity=medium", *workflows)
    schema = ["--builtin-schema", "vendor.azure-pipelines", "--regex-variant", "nonunicode"]
    run(need("check-jsonschema"), *schema, *tmp_path.glob("azure*.yml"))


@pytest.mark.quick
def test_publishing_waits_for_the_required_jobs_and_they_get_nothing_to_publish_with(tmp_path):
    jobs = yaml.safe_load(generated(tmp_path, JOBS + CALLED))["jobs"]
    assert jobs["publish"]["needs"] == ["build", "collect", "extra_cpp_tests", "extra_large_tests", "extra_called"]
    for job in (job for name, job in jobs.items() if name.startswith("extra_")):
        assert job["permissions"] == {"contents": "read"}
        assert "environment" not in job
        assert "UPLOAD" not in str(job)
    assert jobs["extra_called"]["secrets"] == {"LICENCE": "${{ secrets.LICENCE }}"}
    assert jobs["extra_called"]["with"] == {"long": True, "name": "3.10", "count": 2}
    downloads = [step["with"] for step in jobs["publish"]["steps"] if "download" in step.get("uses", "")]
    assert downloads[0]["artifact-ids"] == "${{ needs.collect.outputs.release }}"


@pytest.mark.quick
def test_azure_has_the_same_triggers_and_jobs(tmp_path):
    workflow = yaml.safe_load(generated(tmp_path, JOBS, "azure"))
    assert workflow["trigger"] == {"tags": {"include": ["v*"]}, "branches": {"include": ["main"]}}
    assert workflow["pr"] == {"branches": {"include": ["main"], "exclude": ["wip/*"]}, "paths": {"include": ["src/**"]}}
    jobs = {job["job"]: job for job in workflow["jobs"]}
    assert jobs["publish"]["dependsOn"] == ["build", "collect", "extra_cpp_tests", "extra_large_tests"]
    assert "eq(dependencies.extra_cpp_tests.result, 'Succeeded')" in jobs["publish"]["condition"]
    assert "Schedule" not in jobs["publish"]["condition"]
    assert [name for name, job in jobs.items() if name.startswith("extra_") and "UPLOAD" in str(job)] == []


@pytest.mark.quick
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("extra-jobs: {a: {steps: {run: a, env: {A: '{secret:twine_password}'}}}}", "only for publishing"),
        ("extra-jobs: {a: {workflow: ./a.yml, secrets: NUGET_API_KEY}}", "only for publishing"),
        ("secrets: CERT\n  extra-jobs: {a: {env: {A: '{secret:CERT}'}, steps: {run: a}}}", "publishing or signing"),
        (
            "jobs: {publish: {env: {TWINE_PASSWORD: '{secret:UP}'}}}\n  extra-jobs: {a: {workflow: a, secrets: UP}}",
            "only for publishing",
        ),
        ("extra-jobs: {a: {id-token: true, steps: {run: a}}}", 'unknown key "id-token"'),
        ("extra-jobs: {a: {workflow: ./a.yml, steps: {run: a}}}", "a job has either"),
        ("extra-jobs: {a: {needs: build, workflow: a}}", "'plan', 'collect' or 'publish'"),
        ("triggers: {schedule: 0 3 * * *}\n  nightly: {schedule: 0 4 * * *}", "is rehearsed too"),
    ],
)
def test_what_is_unsafe_or_unclear_is_refused(tmp_path, text, expected):
    assert expected in cli("ci", pipeline(tmp_path, f"{START}  {text}"), "--provider=github", status=2).stderr


def test_a_jobs_text_stays_text(tmp_path):
    text = "${{ secrets.A }} it's"
    own = {"steps": {"run": text}, "env": {"A": text}, "runners": text}
    jobs = {"a": own, "b": {"workflow": "./.github/workflows/b.yml", "with": {"a": text}}}
    workflow = generated(tmp_path, f"  extra-jobs: {yaml.safe_dump(jobs, default_flow_style=True, width=999)}")
    assert "secrets.A" not in workflow.replace("${{ '${{' }} secrets.A }}", "")
    job = next(job for job in parse(workflow.partition("  extra_b:")[0])["jobs"] if job["id"] == "extra_a")
    assert expand(job["env"], {})["A"] == expand(job["steps"][1]["run"], {}) == text


@pytest.mark.parametrize(
    ("chosen", "event"), [("tag", "push"), ("github-release", "release"), ("manual", "workflow_dispatch")]
)
def test_only_the_chosen_event_publishes(tmp_path, chosen, event):
    text = generated(tmp_path, f"  triggers: {{publish: {chosen}, pushes: main, schedule: 0 3 * * 1}}")
    condition = next(job for job in parse(text)["jobs"] if job["id"] == "publish")["if"]
    context = {"needs": {"collect": {"result": "success"}}, "inputs": {}}
    events = ["push", "release", "workflow_dispatch", "schedule", "pull_request", "merge_group"]
    assert [
        (name, ref)
        for name in events
        for ref in ("tag", "branch")
        if expand(condition, context | {"github": {"event_name": name, "ref_type": ref}})
    ] == [(event, "tag")]


@pytest.mark.quick
def test_two_pipelines_cannot_publish_on_the_same_github_release(tmp_path):
    cli("ci", pipeline(tmp_path, START + "  triggers: {publish: github-release}"), "--provider", "github")
    other = write(tmp_path, {"other.yml": "extends: release.yml"}) / "other.yml"
    assert "would publish both" in cli("ci", other, "--provider", "github", status=2).stderr


def test_a_release_waits_for_a_job_until_it_passes(tmp_path):
    jobs = """  extra-jobs:
    tests: {needs: collect, env: {FIXED: "{secret:FIXED}"}, steps: {run: 'ls dist/*.whl && test -n "$FIXED"'}}
    optional: {required: false, steps: {run: "false"}}
    docs: {needs: publish, steps: {run: ls dist/*.whl}}
"""
    repository = write(tmp_path / "repository", PROJECT)
    cli("ci", pipeline(repository, START + jobs), "--provider", "github")
    start = (commit(repository), ".github/workflows/release.yml")
    tag = {"event_name": "push", "ref_type": "tag", "ref_name": "v1.0"}
    secrets = {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"}
    names = ("extra_tests", "extra_optional", "publish", "extra_docs")
    with index_server(tmp_path / "index") as url:
        first = Run(*start, tmp_path / "first", tag, {"TWINE_REPOSITORY_URL": url}, secrets)
        assert [first.results[name] for name in names] == ["failure", "failure", "skipped", "skipped"], first.log
        secrets["FIXED"] = "yes"
        again = Run(*start, tmp_path / "again", tag, {"TWINE_REPOSITORY_URL": url}, secrets, earlier=first)
    assert [again.results[name] for name in names] == ["success", "failure", "success", "success"], again.log
    assert len(list(tmp_path.glob("index/*.whl"))) == 1
