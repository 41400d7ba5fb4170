"""A workflow with everything in it, executed for a tag, a rerun and a nightly. Gitea has GitHub's releases API."""

import json
import os
import shutil
import sys

import pytest
import yaml

from github_runner import Run, expand, parse
from servers import index_server
from shipway.release.publishing.rehearsal import web_server
from shipway.release.publishing.release_page import is_asset_url
from support import cli, cli_json, commit, from_conda_forge, need, need_linux, pipeline, pure_project, run, write

PIPELINE = """
python: "3.11"
abi: pure
trials: []
compiler-cache: ccache
variants:
  cpu: {{}}
  cu129:
    local: cu129
    publish: {{pypi: {{repository: ./site/cu129, files: "{forge}{owner}/demo/releases/download/{{tag}}"}}}}
  plugin: {{project: plugin, abi: pure, publish: {{pypi: {{repository: ./site/plugin}}}}}}
publish: {{pypi: {{repository: "{index}"}}, github-release: true}}
ci:
  install: .
  lock: false
  repository: {owner}/demo
  environment: {{name: "it's real", url: "https://demo.example.invalid"}}
  site: {{folder: site, branch: pages}}
  nightly: {{schedule: "0 3 * * *", pypi: {{repository: ./site/nightly}}}}
  before:
    - {{run: 'echo "own step for $WHO"', env: {{WHO: "${{{{ secrets.TWINE_PASSWORD }}}}"}}, variant: cu129}}
    - {{uses: own/action@0000000000000000000000000000000000000000, with: {{level: 2}}, platform: macos-*}}
"""


def repository(folder, forge="http://127.0.0.1:9/", index="http://127.0.0.1:9/", owner="release"):
    pure_project(folder / "plugin", 'dependencies = ["demo>=1.0"]', "demo-plugin", "0.1")
    file = pipeline(pure_project(folder), PIPELINE.format(forge=forge, index=index, owner=owner))
    cli("ci", file, "--provider", "github")
    return folder / ".github" / "workflows" / "release.yml"


def test_a_tag_a_rerun_a_nightly_and_an_addition(forge, tmp_path):
    home, runs = tmp_path / "repository", iter(range(9))
    with index_server(tmp_path / "index") as index:
        owner = forge.new_owner()
        workflow = repository(home, forge.url, index, owner)
        forge.push(commit(home, "v1.0"), owner)

        def execute(event, earlier=None, inputs=None):
            github = {"repository": f"{owner}/demo", "api_url": f"{forge.url}api/v1", "token": forge.token} | event
            secrets = {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "the-password"}
            return Run(
                home, workflow, tmp_path / f"run-{next(runs)}", github, {}, secrets, earlier=earlier, inputs=inputs
            )

        def site():
            folder = tmp_path / f"site-{next(runs)}"
            run("git", "clone", "--quiet", "--branch", "pages", home, folder)
            return folder

        tag = {"event_name": "push", "ref_type": "tag", "ref_name": "v1.0"}
        forge.on_upload = lambda number: 400 if number == 4 else None
        first = execute(tag)
        assert [name for name, result in first.results.items() if result != "success"] == ["repository"], first.log
        assert first.log.count("own step for ${{ secrets.TWINE_PASSWORD }}") == 1
        assert [release["draft"] for release in forge.api("GET", f"repos/{owner}/demo/releases")] == [True]
        assert sorted(folder.name for folder in site().glob("[!.]*")) == ["plugin"]

        rerun = execute(tag, first)
        assert set(rerun.results.values()) == {"success"}, rerun.log
        assert f"gh api --method POST repos/{owner}/demo/pages/builds" in rerun.log
        (release,) = forge.api("GET", f"repos/{owner}/demo/releases")
        names = [asset["name"] for asset in release["assets"]]
        assert (release["draft"], len(names), len(set(names))) == (False, 8, 8)
        assert {"SHA256SUMS", "report.html", "demo-1.0+cu129-py3-none-any.whl.metadata"} < set(names)
        with web_server(site()) as url:
            options = ["--no-cache-dir", "--index-url", f"{url}cu129", "--target", tmp_path / "installed"]
            run(sys.executable, "-m", "pip", "install", *options, "demo", env={"PIP_CONFIG_FILE": os.devnull})
        assert (tmp_path / "installed" / "demo-1.0+cu129.dist-info").is_dir()

        schedule = {"event_name": "schedule", "ref_type": "branch"}
        nightly = execute(schedule)
        assert set(nightly.results.values()) == {"success"}, nightly.log
        assert len(list(site().glob("nightly/*/*.dev20*.whl"))) == 3
        assert (len(list((tmp_path / "index").iterdir())), len(forge.api("GET", f"repos/{owner}/demo/releases"))) == (
            2,
            1,
        )
        assert [name for name, result in execute(schedule).results.items() if result != "skipped"] == ["plan"]

        settings = home / "release.yml"
        settings.write_text(settings.read_text().replace("  cpu: {}", "  cpu: {}\n  lite: {name: demo-lite}"))
        commit(home)
        by_hand = {"event_name": "workflow_dispatch", "ref_type": "branch"}
        added = execute(by_hand, inputs={"add-to-release": "v1.0"})
        assert added.legs == ["lite-any-py3"], added.log
        assert {name for name, result in added.results.items() if result != "success"} == {"build2"}, added.log
        assert len(list((tmp_path / "index").iterdir())) == 3
        assert 'pip install "demo-lite==1.0"' in forge.api("GET", f"repos/{owner}/demo/releases")[0]["body"]
        again = execute(by_hand, inputs={"add-to-release": "v1.0"})
        assert [name for name, result in again.results.items() if result != "skipped"] == ["plan"]


@pytest.mark.exhaustive
def test_a_release_says_what_changed_since_the_one_before(forge, tmp_path):
    owner = forge.new_owner()
    variables = forge.variables(owner)
    publish = "publish: {pypi: {repository: ./site}, github-release: true}"
    for version, variants in (("1.0", "{cpu: {}, old: {name: demo-old}}"), ("1.1", "{cpu: {}}")):
        write(pure_project(tmp_path, version=version), {".gitignore": "dist\nsite"})
        file = pipeline(
            tmp_path,
            f"abi: pure\nsdist: false\nvariants: {variants}\n{publish}",
        )
        forge.push(commit(tmp_path, f"v{version}"), owner)
        cli("build", file, cwd=tmp_path)
        assert "needs GITHUB_API_URL" in cli("publish", "dist", cwd=tmp_path, status=1).stderr
        assert not list(tmp_path.glob(f"site/*/*{version}*"))
        cli("publish", "dist", cwd=tmp_path, env=variables)
    body = forge.api("GET", f"repos/{owner}/demo/releases/tags/v1.1")["body"]
    assert 'pip install "demo==1.1"' in body
    assert "demo\\-old" in body


@pytest.fixture
def next_release(forge, tmp_path):
    """Return a function that builds a version, with these settings for its static index, and pushes its tag."""
    owner = forge.new_owner()

    def build(version, index="repository: ./site"):
        write(pure_project(tmp_path, version=version), {".gitignore": "dist\nsite"})
        index = index.replace("FORGE/", f"{forge.url}{owner}/")
        file = pipeline(tmp_path, f"abi: pure\nsdist: false\npublish: {{pypi: {{{index}}}, github-release: true}}")
        forge.push(commit(tmp_path, f"v{version}"), owner)
        cli("build", file, cwd=tmp_path)
        return {"cwd": tmp_path, "env": forge.variables(owner)}

    return build


@pytest.mark.exhaustive
def test_the_receipt_waits_for_the_release_and_a_damaged_earlier_asset_does_not_stop_it(forge, next_release, tmp_path):
    options = next_release("1.0")
    assert cli_json("publish", "dist", "--only", "static-indexes", **options)["complete"] is False
    assert cli_json("publish", "dist", **options)["complete"] is True
    repository = options["env"]["GITHUB_REPOSITORY"]
    (release,) = forge.api("GET", f"repos/{repository}/releases")
    damaged = {"params": {"name": "demo-1.0-py2-none-any.whl"}, "files": {"attachment": b"cut off"}}
    forge.api("POST", f"repos/{repository}/releases/{release['id']}/assets", **damaged)
    assert "no table of changes" in cli("publish", "dist", **next_release("1.1")).stderr
    assert json.loads((tmp_path / "dist" / "receipt.json").read_bytes())["complete"] is True


def test_only_missing_makes_the_whole_github_release_that_an_interrupted_run_lacks(forge, next_release, tmp_path):
    options = next_release("1.0")
    cli("publish", "dist", "--only", "static-indexes", **options)
    shutil.rmtree(tmp_path / "dist")
    cli("release", "release.yml", "--only-missing", **options)
    (release,) = forge.api("GET", f"repos/{options['env']['GITHUB_REPOSITORY']}/releases")
    assert {asset["name"] for asset in release["assets"]} == {"demo-1.0-py3-none-any.whl", "SHA256SUMS", "report.html"}
    assert "nothing to do" in cli("release", "release.yml", "--only-missing", **options).stderr


def test_a_link_that_spells_the_tag_otherwise_is_found_before_any_upload(forge, next_release):
    options = next_release("1.0", "repository: ./site, files: 'FORGE/demo/releases/download/{version}'")
    assert "/releases/download/v1.0/" in cli("publish", "dist", status=1, **options).stderr
    assert forge.uploads == []


def test_the_validators_find_nothing_and_one_job_may_write(tmp_path):
    workflow = repository(tmp_path)
    run(from_conda_forge("actionlint", "actionlint"), workflow, cwd=tmp_path)
    run(need("zizmor"), "--offline", "--strict-collection", workflow)
    jobs = yaml.safe_load(workflow.read_bytes())["jobs"]
    assert [name for name, job in jobs.items() if job["permissions"]["contents"] == "write"] == ["repository"]
    assert [name for name, job in jobs.items() if job["permissions"].get("pages") == "write"] == ["repository"]
    assert "secrets." not in str(jobs["repository"])
    environment = next(job for job in parse(workflow.read_text())["jobs"] if job["id"] == "publish")["environment"]
    names = [expand(environment, {"github": {"event_name": event}})["name"] for event in ("push", "schedule")]
    assert names == ["it's real", "nightly"]


@pytest.mark.parametrize("answer", ["echo legacy main", "echo workflow pages", "false"])
def test_pages_is_left_alone_unless_it_serves_the_branch(tmp_path, answer):
    step = yaml.safe_load(repository(tmp_path).read_bytes())["jobs"]["repository"]["steps"][-1]
    script = f"gh() {{ {answer}; }}\n{step['run']}"
    assert run(need_linux("bash"), "-ec", script, env={"SHIPWAY_SITE_BRANCH": "pages"}).startswith("::notice::")


@pytest.mark.parametrize(("fork", "publishes"), [(False, True), (True, False)])
def test_a_fork_does_not_publish(tmp_path, fork, publishes):
    file = pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: .}")
    job = parse(cli("ci", file, "--provider", "github", "-o", "-").stdout)["jobs"][-1]
    github = {"event_name": "push", "ref_type": "tag", "event": {"repository": {"fork": fork}}}
    assert expand(job["if"], {"github": github, "inputs": {}, "needs": {"collect": {"result": "success"}}}) == publishes


@pytest.mark.parametrize(
    ("provider", "text", "expected"),
    [
        ("github", "publish: {pypi: {repository: ./site}}\nci: {install: .}", "would be lost with the runner"),
        ("github", "ci: {install: ., nightly: {schedule: 0 3 * * *}}", "ci.nightly.pypi"),
        ("azure", "publish: {github-release: true}\nci: {install: .}", "needs the token of a GitHub workflow"),
        ("azure", "ci: {install: ., before: {uses: a/b@c}}", "names a GitHub action"),
        ("azure", "ci: {install: ., environment: real}", "an environment of GitHub"),
        ("azure", "ci: {install: ., jobs: {all: {id-token: true}}}", "a permission of GitHub"),
        ("github", "publish: {pypi: {repository: 'htps://a/'}}\nci: {install: .}", "is not an address"),
        ("azure", "ci: {install: ., triggers: {publish: github-release}}", "events of GitHub"),
        ("azure", "ci: {install: ., extra-jobs: {a: {workflow: ./a.yml}}}", "a workflow of GitHub"),
    ],
)
@pytest.mark.quick
def test_what_a_service_cannot_do_is_refused(tmp_path, provider, text, expected):
    file = pipeline(tmp_path, f"python: 3.12\nabi: pure\n{text}")
    assert expected in cli("ci", file, "--provider", provider, status=2).stderr


def test_azure_takes_nightlies_own_steps_and_a_repository(tmp_path):
    ci = (
        "{install: ., lock: false, repository: a/b, before: {run: df}, "
        "nightly: {schedule: 0 3 * * *, pypi: {repository: testpypi}}}"
    )
    cli("ci", pipeline(tmp_path, f"python: 3.12\nabi: pure\nci: {ci}"), "--provider", "azure")
    options = ["--builtin-schema", "vendor.azure-pipelines", "--regex-variant", "nonunicode"]
    run(need("check-jsonschema"), *options, tmp_path / "azure-pipelines.yml")
    condition = yaml.safe_load((tmp_path / "azure-pipelines.yml").read_bytes())["jobs"][-1]["condition"]
    assert (condition.count("("), "'a/b'" in condition, "'Schedule'" in condition) == (condition.count(")"), True, True)


def test_azure_takes_an_undefined_secret_for_an_empty_one(tmp_path):
    text = "python: 3.12\nabi: pure\npublish: {pypi: {repository: testpypi}}\nci: {install: ., lock: false}"
    cli("ci", pipeline(tmp_path, text), "--provider", "azure")
    steps = yaml.safe_load((tmp_path / "azure-pipelines.yml").read_bytes())["jobs"][-1]["steps"]
    step = next(step for step in steps if step.get("displayName") == "Publish")
    script = 'shipway() { echo "[$TWINE_PASSWORD]"; }\n' + step["bash"]
    seen = [run(need_linux("bash"), "-c", script, env=given) for given in (step["env"], {"TWINE_PASSWORD": "real"})]
    assert seen == ["[]\n", "[real]\n"]


@pytest.mark.quick
@pytest.mark.parametrize(("repository", "is_ours"), [("Owner/demo", True), ("other-owner/demo", False)])
def test_only_this_repositorys_release_serves_its_assets(monkeypatch, repository, is_ours):
    monkeypatch.setenv("GITHUB_REPOSITORY", "owner/demo")
    assert is_asset_url(f"https://forge.invalid/{repository}/releases/download/v1/a.whl", "v1", "a.whl") == is_ours
