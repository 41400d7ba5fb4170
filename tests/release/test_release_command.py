"""`shipway release` and smoke tests, on a pure project."""

import json
import subprocess
import sys
import time

import pytest

from servers import index_server
from support import (
    MACOS,
    cli,
    cli_json,
    command,
    commit,
    copy_sample,
    members,
    need_linux,
    nupkg,
    nvcc,
    pipeline,
    pure_project,
    run,
    setuptools_project,
    smoke_results,
    wheel,
    write,
    zig,
)

PYPROJECT = '[build-system]\nrequires = ["setuptools>=77"]\n[project]\nname = "demo"\nversion = "1.0"\n'


@pytest.fixture
def project(tmp_path):
    return pure_project(tmp_path / "project")


def test_a_real_release_to_loopback_can_be_run_again(project, tmp_path):
    with index_server(tmp_path / "index") as url:
        file = pipeline(project, f"abi: pure\npublish: {{pypi: {{repository: '{url}'}}}}")
        arguments, credentials = (
            ["release", file, "-o", tmp_path / "dist"],
            {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"},
        )
        assert "cpu-any-py3  host" in cli(*arguments, "--dry-run").stdout
        assert not any((tmp_path / "index").iterdir())
        assert [row["state"] for row in cli_json(*arguments, env=credentials)["published"]] == ["published"] * 2
        # Another shell's variables would rebuild the sdist, to other bytes.
        again = cli_json(*arguments, env=credentials | {"SOMETHING": "else"})
        assert [row["state"] for row in again["published"]] == ["already there"] * 2


def test_a_real_release_installs_by_name_first(project, tmp_path):
    pure_project(project, 'requires-python = "<3"')
    with index_server(tmp_path / "index") as url:
        file = pipeline(project, f"abi: pure\npublish: {{pypi: {{repository: '{url}'}}}}")
        done = cli(
            "release", file, "-o", tmp_path / "dist", env={"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"}, status=1
        )
    assert "could not be installed" in done.stdout
    assert not any((tmp_path / "index").iterdir())


def test_each_combination_runs_and_a_failure_blocks_publishing(project, tmp_path):
    code = "import demo, sys; print('seen', sys.argv[1:]); sys.exit(sys.argv[1:] == ['2', '$(x) y'])"
    tests = {"run": ["python", "-c", code, "{a}", "{b}"], "with": {"a": [1, 2], "b": ["x", "$(x) y"]}}
    file = pipeline(project, f"abi: pure\nsmoke: {json.dumps(tests)}")
    result = cli_json("build", file, "-o", tmp_path / "dist", status=1)
    assert [status for status, _ in smoke_results(result)["cpu-any-py3"]] == ["passed", "passed", "passed", "failed"]
    assert "seen ['2', '$(x) y']" in result["cells"][0]["smoke"][3]["reason"]
    assert "A smoke test failed" in cli("publish", tmp_path / "dist", status=1).stderr
    assert "smoke test failed" in cli("release", file, "--dry-run", "-o", tmp_path / "dist", status=1).stdout
    cli("build", file, "-o", tmp_path / "dist", "--no-smoke", status=1)


def test_an_interrupted_rehearsal_proves_nothing_and_a_failed_test_runs_again(project, tmp_path):
    script = write(tmp_path, {"test.py": "import os, time; os.remove(__file__); time.sleep(99)"}) / "test.py"
    file = pipeline(project, f"abi: pure\nsmoke: {json.dumps({'run': ['python', str(script)]})}")
    arguments = ["release", file, "--dry-run", "-o", tmp_path / "dist"]
    with subprocess.Popen(command(*arguments)) as process:
        while script.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.terminate()
    assert "A smoke test failed" in cli("publish", tmp_path / "dist", status=1).stderr
    assert "smoke test failed" in cli(*arguments, status=1).stdout
    script.write_text("")
    cli(*arguments, "--prebuilt", status=1)
    assert smoke_results(cli_json(*arguments))["cpu-any-py3"] == [("passed", "native")]


def test_the_environment_is_clean_and_a_test_that_hangs_is_stopped(project, tmp_path):
    tests = "[{run: python -c 'import pytest'}, {run: python -c 'import time; time.sleep(99)', timeout: 1}]"
    result = cli_json("build", pipeline(project, f"abi: pure\nsmoke: {tests}"), "-o", tmp_path / "dist", status=1)
    first, second = (test["reason"] for test in result["cells"][0]["smoke"])
    assert "No module named 'pytest'" in first
    assert "was stopped after 1 s" in second


def test_a_debug_build_is_not_even_rehearsed(project, tmp_path):
    file = pipeline(project, "abi: pure", "Debug")
    assert (
        "a Debug build is never published"
        in cli("release", file, "--dry-run", "-o", tmp_path / "dist", status=1).stderr
    )


def test_the_same_command_for_a_gpu_does_not_hide_a_failure(tmp_path):
    nvcc("--version")
    fails = "run: python -c 'raise SystemExit(3)'"
    text = f"""
    sdist: false
    variants: {{gpu: {{accelerator: cuda}}}}
    waivers: {{rule: gpu-coverage, reason: only the smoke tests matter here}}
    smoke: [{{{fails}}}, {{{fails}, gpu: true}}, {{{fails}, timeout: 99}}]"""
    result = cli_json("build", pipeline(setuptools_project(tmp_path / "p"), text), "-o", tmp_path / "dist", status=1)
    plain, on_gpu = result["cells"][0]["smoke"]
    assert (plain["status"], plain["gpu"], on_gpu["gpu"]) == ("failed", False, True)
    assert "A smoke test failed" in cli("publish", tmp_path / "dist", status=1).stderr


def test_what_was_not_tested_is_said(project, tmp_path):
    file = pipeline(project, "abi: pure\nsdist: false\nsmoke: {run: python -V, gpu: true}")
    printed = cli("release", file, "--dry-run", "-o", tmp_path / "dist").stdout
    assert "this smoke test applies to no cell: python -V" in printed
    assert "1 passed" not in printed


def test_publish_names_the_revision_and_runs_the_tests_that_were_left_out(project, tmp_path):
    file = pipeline(project, "abi: pure\nsmoke: {run: python -V}")
    revision = run("git", "rev-parse", "HEAD", cwd=commit(project))[:12]
    cli("build", file, "-o", tmp_path / "dist", "--no-smoke")
    with index_server(tmp_path / "index") as url:
        credentials = {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"}
        said = cli("publish", tmp_path / "dist", "--dry-run", "--repository-url", url, env=credentials).stderr
    assert f"demo 1.0, built from revision {revision}\n" in said
    assert "smoke tests: 1 passed" in said


def test_an_empty_wheel_is_no_release(project, tmp_path):
    (project / "src" / "demo.py").unlink()
    printed = cli("release", pipeline(project, "abi: pure"), "--dry-run", "-o", tmp_path / "dist", status=1).stdout
    assert "holds nothing but its metadata" in printed


def test_an_optional_extension_that_failed_to_compile_is_not_published(tmp_path):
    zig(MACOS)
    extension = "Extension('demo', ['demo.c'], optional=True)"
    setup = f"from setuptools import *\nsetup(ext_modules=[{extension}], py_modules=['a'])"
    project = write(setuptools_project(tmp_path / "p"), {"setup.py": setup, "demo.c": "#error", "a.py": ""})
    text = "sdist: false\ntrials: []\nplatforms: macos-arm64\nbuilder: cross\n"
    arguments = ["release", pipeline(project, text), "--dry-run", "-o", tmp_path / "dist"]
    assert "holds no machine code" in cli(*arguments, status=1).stderr
    pipeline(project, text + "waivers: {rule: native-optimized, reason: it falls back to Python there}")
    assert "published (rehearsal)" in cli(*arguments).stdout


def report(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def untested(project, tmp_path):
    """A pipeline that was built with --no-smoke, its folder, and its test's script, which fails."""
    script, dist = write(tmp_path, {"test.py": "raise SystemExit('<wrong answer>')"}) / "test.py", tmp_path / "dist"
    file = pipeline(project, f"abi: pure\nsmoke: {json.dumps({'run': ['python', str(script)]})}")
    cli("build", file, "-o", dist, "--no-smoke")
    return file, dist, script


def test_the_report_shows_a_smoke_test_that_was_left_out_and_then_failed(untested):
    file, dist, _ = untested
    assert "<title>shipway: passed" in report(dist)
    assert "A smoke test was not run: --no-smoke was given" in report(dist)
    cli("smoke", dist, "--pipeline", file, status=1)
    assert "<title>shipway: failed" in report(dist)
    assert "&lt;wrong answer&gt;" in report(dist)


def test_collect_reports_a_failed_smoke_test_and_a_later_pass_elsewhere_does_not_undo_it(untested, tmp_path):
    file, dist, script = untested
    cli("smoke", dist, "--pipeline", file, status=1)
    summary = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    cli("collect", dist, "-o", tmp_path / "all", "--job-summary", env=summary, status=1)
    assert "<title>shipway: failed" in report(tmp_path / "all")
    assert (tmp_path / "summary.md").read_text(encoding="utf-8").startswith("## shipway: failed")
    script.write_text("")
    cli("release", file, "--dry-run", "-o", dist)
    assert "<title>shipway: passed" in report(dist)
    assert "smoke test" not in report(dist)
    cli("collect", dist, "-o", tmp_path / "all", status=1)


def test_a_version_between_two_tags_is_rehearsed_and_not_published(project, tmp_path):
    dynamic = PYPROJECT.replace('version = "1.0"', 'dynamic = ["version"]\n[tool.setuptools_scm]')
    write(project, {"pyproject.toml": dynamic.replace('77"', '77", "setuptools-scm"')})
    with index_server(tmp_path / "index") as url:
        file = pipeline(project, f"abi: pure\ntrials: []\npublish: {{pypi: {{repository: '{url}', pypi-rules: true}}}}")
        commit(write(commit(project, "v1.0"), {"src/demo.py": "ANSWER = 43\n"}))
        assert "published (rehearsal)" in cli("release", file, "--dry-run", "-o", tmp_path / "dist").stdout
        credentials = {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"}
        assert "no local version" in cli("publish", tmp_path / "dist", env=credentials, status=1).stderr
        commit(write(project, {"src/demo.py": "ANSWER = 44\n"}))
        said = cli("release", file, "--dry-run", "--prebuilt", "-o", tmp_path / "dist").stderr
        assert "and the checkout is at" in said
        write(project, {"pyproject.toml": PYPROJECT.replace("1.0", "1.0+cpu")})
        assert "no local version" in cli("release", file, "--dry-run", "-o", tmp_path / "dist", status=1).stdout


def test_only_signing_sees_a_declared_secret_and_unsigned_files_are_not_published(project, tmp_path):
    secret, dist = {"CERT": "first line of it\nsecond line of it"}, tmp_path / "dist"
    unseen = "import os; assert 'CERT' not in os.environ"
    write(project, {"hook.py": unseen})
    signer = "import os, sys; print(os.environ['CERT']); open(sys.argv[1] + '.sig', 'w').close()"
    settings = {
        "abi": "pure",
        "ci": {"secrets": "CERT"},
        "sign": {"packages": [sys.executable, "-c", signer, "{file}"]},
        "smoke": {"run": ["python", "-c", unseen]},
    }
    file = pipeline(project, "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items()))
    assert "signature" in [record["kind"] for record in cli_json("build", file, "-o", dist, env=secret)["files"]]
    log = (dist / "logs" / "cpu-any-py3.log").read_text(encoding="utf-8")
    assert "***" in log
    assert "line of it" not in log
    cli("build", file, "-o", dist, "--no-sign")
    assert not list(dist.glob("*.sig"))
    cli("release", file, "--dry-run", "--prebuilt", "-o", dist, env=secret)
    assert "cpu-any-py3 was built with --no-sign" in cli("publish", dist, status=1).stderr


def test_a_wrapper_gets_its_dependencies_from_its_own_sources_and_no_namesake(sample_toolchains, tmp_path):
    text = """
    platforms: linux-x86_64
    sdist: false
    smoke: {dotnet: dotnet/SelfTest/Program.cs, arguments: '2'}"""
    file, sample, company = copy_sample(tmp_path, text), tmp_path / "packaging" / "sample", tmp_path / "company"
    for name, version in (("Helper", "1.0.0"), ("Sample", "1.2.0"), ("Sample.Managed", "1.2.0")):
        nupkg(company, name, {"lib/netstandard2.0/_._": ""}, version)
    sources = f'<packageSources><clear /><add key="company" value="{company}" /></packageSources>'
    reference = '<ItemGroup><PackageReference Include="Helper" Version="1.0.0" /></ItemGroup>'
    props = f"<Project>{reference}</Project>"
    write(sample, {"nuget.config": f"<configuration>{sources}</configuration>", "dotnet/Directory.Build.props": props})
    packages = {"NUGET_PACKAGES": str(tmp_path / "packages")}
    result = cli_json("build", file, "--cell", "cpu-nuget", "-o", tmp_path / "dist", env=packages)
    assert smoke_results(result)["cpu-nuget"] == [("passed", "native")]
    assert b'id="Helper"' in members(tmp_path / "dist" / "Sample.Managed.1.2.0.nupkg")["Sample.Managed.nuspec"]


def test_python_3_10_runs_under_wine(tmp_path):
    need_linux("wine")
    file = wheel(tmp_path, {"demo.py": "import ssl"}, "win_amd64", python="py3-none")
    (trial,) = cli_json("try", file, "--python=3.10", "--only=clean", "--no-cache")["trials"]
    assert (trial["status"], trial["machine"], trial["python"]) == ("passed", "wine", "3.10")


@pytest.mark.quick
@pytest.mark.parametrize("mode", [["--dry-run"], []])
def test_a_wrong_tag_is_refused_before_anything_is_built(tmp_path, mode):
    file = pipeline(tmp_path, "publish: {pypi: {repository: ./site}}")
    refusal = cli("release", file, "--tag", "v2.0", *mode, cwd=tmp_path, status=1)
    assert "disagrees with the version 1.0" in refusal.stderr
    assert not (tmp_path / "dist").exists()
