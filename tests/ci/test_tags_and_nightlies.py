"""A workflow with everything in it, executed for a tag, a rerun and a nightly. Gitea has GitHub's releases API."""

import os
import sys

import pytest
import yaml

from github_runner import Run, expand, parse
from servers import Proxy, gitea, http
from shipway.publish.throwaway_index import index_server, web_server
from support import cli, commit, from_conda_forge, need, pipeline, run, write

PIPELINE = """
python: "3.11"
abi: pure
prove-sdist: false
compiler-cache: ccache
variants:
  cpu: {{}}
  cu129:
    local: cu129
    publish: {{pypi: {{repository: ./site/cu129, files: "{forge}release/demo/releases/download/v{{version}}"}}}}
  plugin: {{project: plugin, abi: pure, publish: {{pypi: {{repository: ./site/plugin}}}}}}
publish: {{pypi: {{repository: "{index}"}}, github-release: true}}
ci:
  install: pip
  repository: release/demo
  environment: {{name: "it's real", url: "https://demo.example.invalid"}}
  site: {{folder: site, branch: pages}}
  nightly: {{schedule: "0 3 * * *", pypi: {{repository: ./site/nightly}}}}
  before:
    - {{run: 'echo "own step for $WHO"', env: {{WHO: "${{{{ secrets.TWINE_PASSWORD }}}}"}}, variant: cu129}}
    - {{uses: own/action@0000000000000000000000000000000000000000, with: {{level: 2}}, platform: macos-*}}
"""
PROJECT = '[project]\nname = "{}"\nversion = "{}"\ndependencies = [{}]\n'


def repository(folder, forge="http://127.0.0.1:9/", index="http://127.0.0.1:9/"):
    files = {"pyproject.toml": PROJECT.format("demo", "1.0", ""), "src/demo.py": "", "plugin/src/plugin.py": ""}
    files["plugin/pyproject.toml"] = PROJECT.format("demo-plugin", "0.1", '"demo>=1.0"')
    file = pipeline(write(folder, files), PIPELINE.format(forge=forge, index=index))
    cli("ci", file, "--provider", "github")
    return folder / ".github" / "workflows" / "release.yml"


@pytest.fixture
def forge():
    proxy = Proxy()
    with gitea(proxy.url) as (proxy.upstream, proxy.token):
        proxy.api = lambda method, path, **options: http.request(
            method, f"{proxy.upstream}api/v1/{path}", headers={"Authorization": f"token {proxy.token}"}, **options
        ).json()
        proxy.api("POST", "user/repos", json={"name": "demo"})
        yield proxy
    proxy.shutdown()


def test_a_tag_a_rerun_and_a_nightly(forge, tmp_path):
    home, runs = tmp_path / "repository", iter(range(9))
    with index_server(tmp_path / "index") as index:
        workflow = repository(home, forge.url, index)
        commit(home, "v1.0")
        run(
            "git",
            "push",
            "--quiet",
            forge.upstream.replace("//", f"//release:{forge.token}@") + "release/demo",
            "HEAD",
            "--tags",
            cwd=home,
        )

        def execute(event, earlier=None):
            github = {"repository": "release/demo", "api_url": f"{forge.url}api/v1", "token": forge.token} | event
            secrets = {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "the-password"}
            return Run(home, workflow, tmp_path / f"run-{next(runs)}", github, {}, secrets, earlier=earlier)

        def site():
            folder = tmp_path / f"site-{next(runs)}"
            run("git", "clone", "--quiet", "--branch", "pages", home, folder)
            return folder

        tag = {"event_name": "push", "ref_type": "tag", "ref_name": "v1.0"}
        forge.on_upload = lambda number: 400 if number == 4 else None
        first = execute(tag)
        assert [name for name, result in first.results.items() if result != "success"] == ["repository"], first.log
        assert first.log.count("own step for ${{ secrets.TWINE_PASSWORD }}") == 1
        assert [release["draft"] for release in forge.api("GET", "repos/release/demo/releases")] == [True]
        assert sorted(folder.name for folder in site().glob("[!.]*")) == ["plugin"]

        rerun = execute(tag, first)
        assert set(rerun.results.values()) == {"success"}, rerun.log
        (release,) = forge.api("GET", "repos/release/demo/releases")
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
        assert (len(list((tmp_path / "index").iterdir())), len(forge.api("GET", "repos/release/demo/releases"))) == (
            2,
            1,
        )
        assert [name for name, result in execute(schedule).results.items() if result != "skipped"] == ["plan"]


def test_a_release_says_what_changed_since_the_one_before(forge, tmp_path):
    variables = {"GITHUB_API_URL": f"{forge.url}api/v1", "GITHUB_REPOSITORY": "release/demo", "GH_TOKEN": forge.token}
    remote = forge.upstream.replace("//", f"//release:{forge.token}@") + "release/demo"
    publish = "publish: {pypi: {repository: ./site}, github-release: true}"
    for version, variants in (("1.0", "{cpu: {}, old: {name: demo-old}}"), ("1.1", "{cpu: {}}")):
        write(
            tmp_path,
            {"pyproject.toml": PROJECT.format("demo", version, ""), "src/demo.py": "", ".gitignore": "dist\nsite"},
        )
        file = pipeline(
            tmp_path,
            f"abi: pure\nsdist: false\nvariants: {variants}\n{publish}",
        )
        run("git", "push", "--quiet", remote, "HEAD", "--tags", cwd=commit(tmp_path, f"v{version}"))
        cli("build", file, cwd=tmp_path)
        assert "needs GITHUB_API_URL" in cli("publish", "dist", cwd=tmp_path, status=1).stderr
        assert not list(tmp_path.glob(f"site/*/*{version}*"))
        cli("publish", "dist", cwd=tmp_path, env=variables)
    body = forge.api("GET", "repos/release/demo/releases/tags/v1.1")["body"]
    assert 'pip install "demo==1.1"' in body
    assert "demo\\-old" in body


def test_the_validators_find_nothing_and_one_job_may_write(tmp_path):
    workflow = repository(tmp_path)
    run(from_conda_forge("actionlint", "actionlint"), workflow, cwd=tmp_path)
    run(need("zizmor"), "--offline", "--strict-collection", workflow)
    jobs = yaml.safe_load(workflow.read_bytes())["jobs"]
    assert [name for name, job in jobs.items() if job["permissions"]["contents"] == "write"] == ["repository"]
    assert "secrets." not in str(jobs["repository"])
    environment = next(job for job in parse(workflow.read_text())["jobs"] if job["id"] == "publish")["environment"]
    names = [expand(environment, {"github": {"event_name": event}})["name"] for event in ("push", "schedule")]
    assert names == ["it's real", "nightly"]


@pytest.mark.parametrize(("fork", "publishes"), [(False, True), (True, False)])
def test_a_fork_does_not_publish(tmp_path, fork, publishes):
    file = pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: .}")
    job = parse(cli("ci", file, "--provider", "github", "-o", "-").stdout)["jobs"][-1]
    github = {"event_name": "push", "ref_type": "tag", "event": {"repository": {"fork": fork}}}
    assert expand(job["if"], {"github": github}) == publishes


@pytest.mark.parametrize(
    ("provider", "text", "expected"),
    [
        ("github", "publish: {pypi: {repository: ./site}}\nci: {install: .}", "would be lost with the runner"),
        ("github", "ci: {install: ., nightly: {schedule: 0 3 * * *}}", "ci.nightly.pypi"),
        ("azure", "publish: {github-release: true}\nci: {install: .}", "needs the token of a GitHub workflow"),
        ("azure", "ci: {install: ., before: {uses: a/b@c}}", "names a GitHub action"),
        ("azure", "ci: {install: ., environment: real}", "an environment of GitHub"),
    ],
)
@pytest.mark.quick
def test_what_a_service_cannot_do_is_refused(tmp_path, provider, text, expected):
    file = pipeline(tmp_path, f"python: 3.12\nabi: pure\n{text}")
    assert expected in cli("ci", file, "--provider", provider, status=2).stderr


def test_azure_takes_nightlies_own_steps_and_a_repository(tmp_path):
    ci = (
        "{install: ., repository: a/b, before: {run: df}, nightly: {schedule: 0 3 * * *, pypi: {repository: testpypi}}}"
    )
    cli("ci", pipeline(tmp_path, f"python: 3.12\nabi: pure\nci: {ci}"), "--provider", "azure")
    options = ["--builtin-schema", "vendor.azure-pipelines", "--regex-variant", "nonunicode"]
    run(need("check-jsonschema"), *options, tmp_path / "azure-pipelines.yml")
    condition = yaml.safe_load((tmp_path / "azure-pipelines.yml").read_bytes())["jobs"][-1]["condition"]
    assert (condition.count("("), "'a/b'" in condition, "'Schedule'" in condition) == (condition.count(")"), True, True)
