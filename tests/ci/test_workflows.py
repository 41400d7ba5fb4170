import json
import subprocess
import sys

import pytest
import yaml

import shipway
from github_runner import expand, parse
from shipway.ci import matrix
from support import ROOT, cli, copy_sample, from_conda_forge, need, pipeline, run, write

EVERYTHING = """
publish: {pypi: {repository: pypi}, nuget: {source: "https://feed.example.invalid/index.json"}}
ci: {install: [., "tool>=1"], gpu-runner: [self-hosted, linux], secrets: [CERTIFICATE_PASSWORD]}
"""


@pytest.mark.parametrize(
    "overrides", [EVERYTHING, "dotnet:\nsmoke: []\nvariants: {gpu: {accelerator: metal, architectures: []}}"]
)
def test_generated_workflows_pass_the_validators(tmp_path, overrides):
    file = copy_sample(tmp_path, overrides)
    cli("ci", file, "--provider", "github")
    cli("ci", file, "--provider", "azure")
    workflow = tmp_path / ".github" / "workflows" / "test.yml"
    run(from_conda_forge("actionlint", "actionlint"), workflow, cwd=tmp_path)
    run(need("zizmor"), "--offline", "--strict-collection", workflow)
    run(need("check-jsonschema"), "--builtin-schema", "vendor.github-workflows", workflow)
    run(
        need("check-jsonschema"),
        "--builtin-schema",
        "vendor.azure-pipelines",
        "--regex-variant",
        "nonunicode",
        tmp_path / "azure-pipelines.yml",
    )


def test_our_own_workflows_pass_the_validators_and_have_not_drifted():
    for name in ("release", "shipway"):
        cli("ci", ROOT / "pipelines" / f"{name}.yml", "--provider", "github", "--check")
    for workflow in (ROOT / ".github" / "workflows").iterdir():
        assert parse(workflow.read_text(encoding="utf-8"))["jobs"]
    run(from_conda_forge("actionlint", "actionlint"), *(ROOT / ".github" / "workflows").iterdir(), cwd=ROOT)
    run(need("zizmor"), "--offline", "--strict-collection", ROOT / ".github")
    run(need("check-jsonschema"), "--builtin-schema", "vendor.github-actions", *ROOT.glob(".github/actions/*/*.yml"))


@pytest.mark.quick
def test_only_the_publish_job_has_privileges_and_only_pull_requests_have_caches(tmp_path):
    jobs = yaml.safe_load(cli("ci", copy_sample(tmp_path, EVERYTHING), "--provider", "github", "-o", "-").stdout)[
        "jobs"
    ]
    assert list(jobs) == ["plan", "build", "nuget", "dotnet", "gpu", "collect", "publish"]
    assert [name for name, job in jobs.items() if job["permissions"] != {"contents": "read"}] == ["publish"]
    assert [name for name, job in jobs.items() if "NUGET_API_KEY" in str(job)] == ["publish"]
    assert all(job["timeout-minutes"] for job in jobs.values())
    steps = [step for job in jobs.values() for step in job["steps"]]
    (cache,) = (step for step in steps if "cache" in step.get("uses", ""))
    assert cache["if"] == "github.event_name == 'pull_request' && matrix.compiles"
    assert not any("${{" in step.get("run", "") for step in steps)


@pytest.mark.quick
def test_text_from_a_pipeline_stays_text(tmp_path):
    file = pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: ['x\"; $(id) ${{ secrets.A }}', .]}")
    workflow = yaml.safe_load(cli("ci", file, "--provider", "github", "-o", "-").stdout)
    assert workflow["env"]["SHIPWAY_INSTALL_1"] == "x\"; $(id) ${{ '${{' }} secrets.A }}"
    assert "$(id)" not in str(workflow["jobs"])
    assert "would evaluate" in cli("ci", file, "--provider", "azure", status=2).stderr


@pytest.fixture
def generating(tmp_path):
    file = pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: ., lock: false}")
    return ["ci", file, "--provider", "azure", "--output", tmp_path / "a.yml"]


@pytest.mark.quick
def test_an_absent_workflow_has_drifted(generating):
    assert "does not exist" in cli(*generating, "--check", status=1).stderr


@pytest.mark.quick
def test_line_endings_are_no_drift(tmp_path, generating):
    cli(*generating)
    write(tmp_path, {"a.yml": (tmp_path / "a.yml").read_bytes().replace(b"\n", b"\r\n")})
    cli(*generating, "--check")


@pytest.mark.quick
def test_a_changed_pipeline_is_drift(tmp_path, generating):
    cli(*generating)
    pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: ., lock: false, timeout: 9}")
    assert "To regenerate it, run: shipway ci " in cli(*generating, "--check", status=1).stderr


@pytest.mark.quick
def test_a_users_file_is_never_overwritten(tmp_path, generating):
    write(tmp_path, {"a.yml": "jobs: mine"})
    assert "left as it is" in cli(*generating, status=2).stderr


@pytest.mark.quick
def test_a_workflow_needs_a_stated_matrix(tmp_path):
    file = pipeline(tmp_path, "ci: {install: ., lock: false}")
    assert '"python" and "platforms"' in cli("ci", file, "--provider", "github", status=2).stderr


@pytest.mark.quick
def test_each_cell_gets_its_runner():
    plan = shipway.plan(ROOT / "pipelines" / "release.yml")
    jobs = {job["name"]: (job["runner"], job["cuda"]) for job in matrix.jobs(plan, "github")}
    assert jobs["cpu-linux-aarch64-cp311"] == (["ubuntu-24.04-arm"], "")
    assert jobs["cpu-macos-x86_64-cp311"] == (["macos-15-intel"], "")
    assert jobs["gpu-windows-x86_64-cp311"] == (["windows-2022"], "13.1")
    assert [job["name"] for job in matrix.jobs(plan, "github") if not job["compiles"]] == ["sdist"]
    legs = json.loads(matrix.outputs(plan, "azure").splitlines()[0].partition("]")[2])
    assert [leg["name"] for leg in legs.values() if leg["emulated"] == "true"] == ["cpu-linux-aarch64-cp311"]
    assert all(name.isidentifier() for name in legs)


@pytest.mark.quick
def test_a_plan_past_the_limit_is_grouped_into_fewer_jobs(tmp_path):
    variants = ", ".join(f"v{n}: {{name: d{n}}}" for n in range(67))
    text = "python: [3.10, 3.11, 3.12, 3.13, 3.14]\nplatforms: [linux-x86_64, windows-x86_64, macos-arm64]"
    text += f"\nvariants: {{{variants}}}"
    plan = shipway.plan(pipeline(tmp_path, text))
    jobs = matrix.jobs(plan, "github")
    assert 200 < len(jobs) <= 256
    assert sorted(cell for job in jobs for cell in job["cells"].split(",")) == sorted(cell.id for cell in plan.cells)
    assert all(len({cell.split("-")[1] for cell in job["cells"].split(",") if cell != "sdist"}) <= 1 for job in jobs)


def test_one_call_in_a_noxfile_gives_a_session_for_each_cell(tmp_path):
    copy_sample(tmp_path)
    write(tmp_path, {"noxfile.py": "import shipway.nox\nshipway.nox.sessions('pipelines/release.yml')\n"})

    def listed(*options):
        return [
            row["session"]
            for row in json.loads(run(sys.executable, "-m", "nox", "--list", "--json", *options, cwd=tmp_path))
        ]

    assert listed("--tags", "windows-x86_64") == ["cpu-windows-x86_64-cp311", "gpu-windows-x86_64-cp311"]
    assert listed("--tags", "gpu")[-1] == "gpu-nuget"
    assert listed("--sessions", "check", "rehearse") == ["check", "rehearse"]
    run(sys.executable, "-m", "nox", "--noxfile", tmp_path / "noxfile.py", "--sessions", "sdist")
    assert (tmp_path / "dist" / "sample-1.2.0.tar.gz").is_file()


def test_a_mistake_in_the_pipeline_is_no_traceback_in_nox(tmp_path):
    pipeline(tmp_path, "", "Relase")
    write(tmp_path, {"noxfile.py": "import shipway.nox\nshipway.nox.sessions('release.yml')\n"})
    done = subprocess.run([sys.executable, "-m", "nox", "--list"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert 'Did you mean "Release"' in done.stderr
    assert "Traceback" not in done.stderr


def test_a_pull_request_gets_no_signing_secret(tmp_path):
    file = copy_sample(tmp_path, EVERYTHING)
    github = parse(cli("ci", file, "--provider", "github", "-o", "-").stdout)
    azure = yaml.safe_load(cli("ci", file, "--provider", "azure", "-o", "-").stdout)
    steps = [step for job in github["jobs"] for step in job["steps"] if "CERTIFICATE_PASSWORD" in str(step)]
    assert [step["run"].endswith('"$SHIPWAY_SIGNING"') for step in steps] == [True, True]
    for event, expected in (("pull_request", ["--no-sign", ""]), ("push", ["--sign", "secret"])):
        context = {"github": {"event_name": event}, "secrets": {"CERTIFICATE_PASSWORD": "secret"}}
        for step in steps:
            variables = expand(step["env"], context | {"matrix": {}, "runner": {}, "needs": {}})
            assert [variables[name] for name in ("SHIPWAY_SIGNING", "CERTIFICATE_PASSWORD")] == expected
    steps = [step for job in azure["jobs"] for step in job["steps"] if "CERTIFICATE_PASSWORD" in str(step)]
    places = [key for step in steps for key, value in step["env"].items() if "CERTIFICATE_PASSWORD" in value]
    assert places == ["${{ else }}"] * 2


@pytest.mark.quick
def test_two_pipelines_of_a_repository_keep_their_workflows_apart(tmp_path):
    first = pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: ., lock: false}")
    second = write(tmp_path, {"nightly.yml": "extends: release.yml"}) / "nightly.yml"
    names = [yaml.safe_load(cli("ci", f, "--provider", "github", "-o", "-").stdout)["name"] for f in (first, second)]
    assert names == ["Release demo", "Release demo (nightly)"]
    cli("ci", second, "--provider", "azure")
    assert "is the workflow of" in cli("ci", first, "--provider", "azure", status=2).stderr
    second.unlink()
    cli("ci", first, "--provider", "azure")


@pytest.mark.quick
def test_there_is_no_gpu_job_without_a_test_for_it(tmp_path):
    done = cli("ci", copy_sample(tmp_path, f"{EVERYTHING}smoke: []"), "--provider", "github", "-o", "-")
    assert "gpu" not in yaml.safe_load(done.stdout)["jobs"]
    assert "there is no GPU job" in done.stderr


@pytest.mark.parametrize(
    ("abi", "python", "extra"), [("cpython", "3.11", "3.11"), ("abi3", "3.11", "3.11"), ("abi3", "3.14", "3.14")]
)
@pytest.mark.quick
def test_a_job_has_a_python_that_can_test_its_wheel(tmp_path, abi, python, extra):
    text = f"abi: {abi}\npython: {python}\nplatforms: [linux-x86_64, macos-arm64]\nsdist: false\n"
    plan = shipway.plan(pipeline(tmp_path, text + "overrides: {platform: linux-*, runner: ubuntu-builders}"))
    assert [job["pythons"].split() for job in matrix.jobs(plan, "github")] == [[*extra.split(), "3.12"]] * 2
    legs = json.loads(matrix.outputs(plan, "azure").splitlines()[0].partition("]")[2]).values()
    assert [(leg["testPython"], leg["agentPool"], leg["image"]) for leg in legs] == [
        (extra, "ubuntu-builders", ""),
        (extra, "Azure Pipelines", "macOS-15"),
    ]


@pytest.mark.parametrize(
    "text", ["tool\U0001f680 @ https://forge.invalid/caf\u00e9", "a\u2028b\x85c\x7f", "${{ secrets.A }} it's }} \\n"]
)
def test_githubs_own_parser_reads_a_pipelines_text_as_it_was_typed(tmp_path, text):
    file = pipeline(tmp_path, f"python: 3.12\nabi: pure\n{yaml.safe_dump({'ci': {'install': [text, '.']}})}")
    workflow = cli("ci", file, "--provider", "github", "-o", "-").stdout
    assert expand(parse(workflow)["env"], {"github": {}, "inputs": {}})["SHIPWAY_INSTALL_1"] == text
    assert yaml.load(workflow, yaml.CSafeLoader)["jobs"]


def test_a_workflow_that_github_would_refuse_is_refused_here():
    with pytest.raises(AssertionError, match="Unrecognized named-value: 'matrx'"):
        parse("on: push\njobs: {a: {runs-on: '${{ matrx.a }}', steps: [{run: a}]}}")


@pytest.mark.quick
def test_every_azure_checkout_fetches_tags(tmp_path):
    jobs = yaml.safe_load(cli("ci", copy_sample(tmp_path, EVERYTHING), "--provider", "azure", "-o", "-").stdout)["jobs"]
    assert [step["fetchTags"] for job in jobs for step in job["steps"] if "checkout" in step] == ["true"] * 7


@pytest.mark.quick
def test_two_pipelines_cannot_publish_on_the_same_tags(tmp_path):
    cli("ci", pipeline(tmp_path, "python: 3.12\nabi: pure\nci: {install: ., lock: false}"), "--provider", "github")
    other = write(tmp_path, {"other.yml": "extends: release.yml"}) / "other.yml"
    assert "a tag would publish both" in cli("ci", other, "--provider", "github", status=2).stderr
    write(tmp_path, {"other.yml": "extends: release.yml\nci: {tags: other-v*}"})
    cli("ci", other, "--provider", "github")


@pytest.mark.quick
@pytest.mark.parametrize(("provider", "line"), [("github", "  lfs: true\n"), ("azure", '  lfs: "true"\n')])
def test_a_repository_that_uses_git_lfs_is_checked_out_with_its_files(tmp_path, provider, line):
    arguments = [
        "ci",
        pipeline(tmp_path, "python: 3.12\nplatforms: linux-x86_64\nci: {install: ., lock: false}"),
        "--provider",
        provider,
    ]
    assert "lfs:" not in cli(*arguments, "-o", "-").stdout
    write(tmp_path, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text"})
    assert line in cli(*arguments, "-o", "-").stdout
