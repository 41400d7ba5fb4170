"""The project's own steps and secrets in any job, NuGet's trusted publishing, and installing by hash."""

import os
import shutil
import sys
from importlib.metadata import packages_distributions

import pytest
import yaml
from packaging.utils import canonicalize_name

import shipway
from github_runner import expand, parse
from servers import index_server
from shipway.ci.locking import ONLY_FOR_BUILDING
from shipway.host.virtual_environments import python_in, scripts_folder
from support import ROOT, cli, copy_sample, from_conda_forge, need, pipeline, python_of, run, write

COMPANY = """
publish: {pypi: {repository: pypi}, nuget: {source: "https://feed.example.invalid/index.json", trusted-publisher: us}}
ci:
  gpu-runner: [self-hosted]
  checkout: {token: "{secret:SUBMODULES}"}
  jobs:
    all:
      env: {PIP_INDEX_URL: "https://reader:{secret:READER}@index.example.invalid/{it's}/${{ x }}", PLAIN: text}
    publish:
      id-token: true
      before: {uses: cloud/login@0000000000000000000000000000000000000000, with: {password: "{secret:CLOUD}"}}
      after: {run: echo released}
"""
FOR_AZURE = """
ci:
  jobs: {all: {env: {KEY: "{secret:READER}"}, before: {run: ./login, env: {PASSWORD: "{secret:CLOUD}"}}}}
"""
SECRETS = {"SUBMODULES": "for-submodules", "READER": "for-reading", "CLOUD": "for-the-cloud"}


def event(name, head="us/demo"):
    github = {"event_name": name, "repository": "us/demo", "token": "the-job-token"}
    return {"github": github | {"event": {"pull_request": {"head": {"repo": {"full_name": head}}}}}, "secrets": SECRETS}


def test_every_job_gets_its_secrets_and_a_pull_request_from_a_fork_gets_none(tmp_path):
    done = cli("ci", copy_sample(tmp_path, COMPANY), "--provider", "github")
    assert "looks like a secret" not in done.stderr
    workflow = tmp_path / ".github" / "workflows" / "test.yml"
    run(from_conda_forge("actionlint", "actionlint"), workflow, cwd=tmp_path)
    run(need("zizmor"), "--offline", "--strict-collection", workflow)
    jobs = {job["id"]: job for job in parse(workflow.read_text(encoding="utf-8"))["jobs"]}

    def seen(job, context):
        return [expand(job["env"], context)["PIP_INDEX_URL"], expand(job["steps"][0]["with"], context)["token"]]

    index = "https://reader:for-reading@index.example.invalid/{it's}/${{ x }}"
    for job in jobs.values():
        assert seen(job, event("push")) == seen(job, event("pull_request")) == [index, "for-submodules"]
        assert seen(job, event("pull_request", "stranger/demo")) == ["", "the-job-token"]
    login = next(step for step in jobs["publish"]["steps"] if "cloud/login" in step.get("uses", ""))
    assert expand(login["with"], event("push")) == {"password": "for-the-cloud"}
    assert not expand(login["if"], event("pull_request", "stranger/demo"))
    assert jobs["publish"]["steps"][-1]["run"] == "echo released"

    publishing = next(step for step in jobs["publish"]["steps"] if step.get("name") == "Publish")
    left_by_steps = {
        "steps": {"release-key": {"outputs": {"NUGET_API_KEY": "short"}}},
        "env": {"TWINE_PASSWORD": "new"},
    }
    variables = expand(publishing["env"], event("push") | {"vars": {}} | left_by_steps)
    assert (variables["NUGET_API_KEY"], variables["TWINE_PASSWORD"]) == ("short", "new")


def test_azure_keeps_secrets_under_a_condition_that_a_fork_does_not_meet(tmp_path):
    cli("ci", copy_sample(tmp_path, FOR_AZURE), "--provider", "azure")
    options = ["--builtin-schema", "vendor.azure-pipelines", "--regex-variant", "nonunicode"]
    run(need("check-jsonschema"), *options, tmp_path / "azure-pipelines.yml")
    guard = "${{ if ne(variables['System.PullRequest.IsFork'], 'True') }}"
    for job in yaml.safe_load((tmp_path / "azure-pipelines.yml").read_bytes())["jobs"]:
        assert job["variables"][guard] == {"KEY": "$(READER)"}
        assert [step["env"] for step in job["steps"] if step.get("bash") == "./login"] == [
            {guard: {"PASSWORD": "$(CLOUD)"}}
        ]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("ci", "cause"),
    [
        ("jobs: {publsh: {}}", 'Did you mean "publish"'),
        ("jobs: {all: {before: {run: 'echo {secret:A}'}}}", "cannot stand in a script"),
        ("jobs: {all: {env: {API_TOKEN: abcdefgh}}}", "holds a secret"),
        ("checkout: {token: abcdefgh}", "{secret:NAME}"),
        ("lock: ci/a.txt, install: 'shipway @ git+https://forge.example.invalid/a@main'", "a whole commit hash"),
        ("lock: ci/a.txt, install: [--pre, .]", "takes no option"),
    ],
)
def test_what_would_leak_or_stay_unpinned_is_refused(tmp_path, ci, cause):
    file = pipeline(tmp_path, f"python: 3.12\nabi: pure\nci: {{{ci}{'' if 'install' in ci else ', install: .'}}}")
    assert cause in cli("ci", file, "--provider", "github", status=2).stderr


@pytest.mark.quick
def test_a_nuget_folder_would_be_lost_with_the_runner(tmp_path):
    file = copy_sample(tmp_path, "publish: {nuget: {source: ./feed}}")
    assert "would be lost with the runner" in cli("ci", file, "--provider", "github", status=2).stderr


@pytest.mark.quick
def test_the_jobs_install_by_hash_unless_the_pipeline_says_otherwise(tmp_path):
    file = pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: .}")
    other = write(tmp_path, {"other.yml": "extends: release.yml\nci: {lock: true}"}) / "other.yml"
    for provider in ("github", "azure"):
        shown = cli("ci", file, "--provider", provider, "-o", "-")
        assert ("--require-hashes" in shown.stdout, "Run: shipway lock" in shown.stderr) == (True, True)
    assert "ci/shipway.txt is missing" in cli("ci", file, "--provider", "github", "--check", status=1).stderr
    assert "ci/shipway.other.txt is missing" in cli("ci", other, "--provider", "github", "--check", status=1).stderr
    pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: ., lock: false}")
    assert "the newest versions" in cli("ci", file, "--provider", "github").stderr
    assert "is false" in cli("lock", file, status=2).stderr
    assert not (tmp_path / "ci").exists()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("no", ()),
        ("yes", ("ci/shipway.txt", "ci/shipway-publish.txt")),
        ("tools/pins.txt", ("tools/pins.txt", "tools/pins-publish.txt")),
    ],
)
def test_a_word_for_true_or_false_names_no_lock_file(tmp_path, value, expected):
    ci = shipway.load(pipeline(tmp_path, f"ci: {{lock: {value}}}")).release.settings.ci
    assert ci.lock_files("release") == expected


def test_no_workflow_is_written_if_its_lock_cannot_be_made(tmp_path):
    file = pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: ./absent}")
    refusal = cli("ci", file, "--provider", "github", status=1).stderr
    assert all(part in refusal for part in ("shipway.txt could not be made", "absent", '"ci.lock: false"'))
    assert not (tmp_path / ".github").exists()


def test_the_job_that_publishes_installs_only_pinned_code_and_that_is_enough(small_release, tmp_path):
    home = write(tmp_path / "repository", {"src/demo.py": ""})
    shutil.copytree(ROOT / "src", home / "tools" / "src", ignore=shutil.ignore_patterns("__pycache__"))
    write(home / "tools", {name: (ROOT / name).read_bytes() for name in ("pyproject.toml", "README.md")})
    settings = "python: 3.12\nabi: pure\npublish: {pypi: {repository: pypi}}\nci: {install: ./tools}"
    file = pipeline(home, settings)
    assert "warning" not in cli("ci", file, "--provider", "github").stderr
    texts = [(home / "ci" / name).read_text() for name in ("shipway.txt", "shipway-publish.txt")]
    everywhere, for_publishing = (
        {line.partition("==")[0] for line in text.splitlines() if "==" in line} for text in texts
    )
    assert {"cibuildwheel", "delvewheel", "twine", "hatchling"} < everywhere
    assert "pypi-attestations" in for_publishing
    assert for_publishing.isdisjoint(ONLY_FOR_BUILDING)
    assert not any(sign in text for text in texts for sign in ("://", str(tmp_path)))
    cli("lock", file)
    cli("ci", file, "--provider", "github", "--check")
    run(from_conda_forge("actionlint", "actionlint"), ".github/workflows/release.yml", cwd=home)

    workflow = yaml.safe_load((home / ".github" / "workflows" / "release.yml").read_bytes())
    scripts = {
        name: step["run"]
        for name, job in workflow["jobs"].items()
        for step in job["steps"]
        if step.get("name") == "Install shipway"
    }
    assert all("--require-hashes" in script for script in scripts.values())
    runner = tmp_path / "runner"
    run(python_of("3.12"), "-m", "venv", runner)
    variables = os.environ | workflow["env"] | {"PATH": os.pathsep.join([str(scripts_folder(runner)), os.defpath])}
    run(need("bash"), "-ec", scripts["publish"], cwd=home, env=variables | {"PIP_COMPILE": "0"})
    with index_server(tmp_path / "index") as url:
        folder = shutil.copytree(small_release, tmp_path / "dist")
        destinations = ["--repository-url", url, "--nuget-source", tmp_path / "feed"]
        login = {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b", "PATH": variables["PATH"]}
        assert (
            run(python_in(runner), "-m", "shipway", "publish", folder, *destinations, env=login).count("published") == 7
        )

    pipeline(home, settings.replace("./tools", "[./tools, keyring]"))
    assert "out of date" in cli("ci", file, "--provider", "github", "--check", status=1).stderr
    pipeline(home, settings)
    write(home, {"tools/pyproject.toml": (ROOT / "pyproject.toml").read_text().replace("lz4>=4.3", "lz4>=4")})
    assert "out of date" in cli("ci", file, "--provider", "github", "--check", status=1).stderr


@pytest.mark.quick
def test_a_wrong_key_under_checkout_is_named(tmp_path):
    refusal = cli("plan", pipeline(tmp_path, "ci: {checkout: {submodules: true}}"), status=2).stderr
    assert "unknown key \"submodules\". Write 'token' or 'ssh-key'" in refusal


def test_publishing_loads_no_library_that_the_job_which_publishes_lacks():
    script = "import sys, shipway.cli.publish, shipway.release.publishing.publish_command; print(*sys.modules)"
    owners = packages_distributions()
    loaded = {
        canonicalize_name(owner) for name in run(sys.executable, "-c", script).split() for owner in owners.get(name, ())
    }
    assert "packaging" in loaded
    assert loaded.isdisjoint(ONLY_FOR_BUILDING)
