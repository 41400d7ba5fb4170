"""A rehearsal runs the trials, and a failed one blocks publishing until it is waived."""

from support import EXTENSION, cli, cli_json, need_linux, pipeline, setuptools_project, write

PURE = '[project]\nname = "demo"\nversion = "1.0"\n[tool.setuptools]\npackages = ["demo"]'
PROJECT = {"pyproject.toml": PURE, "demo/__init__.py": "", "demo/use.py": "import demo.sub", "demo/sub/__init__.py": ""}


def test_a_failed_trial_blocks_publishing_until_it_is_waived_or_left_out(tmp_path):
    file = pipeline(write(tmp_path, PROJECT), "abi: pure\nsdist: false")
    shown = cli("release", file, "--dry-run", cwd=tmp_path, status=1).stdout
    assert "error[trial]" in shown
    assert "No module named 'demo.sub'" in shown
    assert "logs/cpu-any-py3.trial.log" in (tmp_path / "dist" / "report.html").read_text(encoding="utf-8")
    publish = ["publish", "dist", "--repository-url", "./site"]
    # Building the same bytes again does not make the folder forget.
    cli("build", file, cwd=tmp_path, status=1)
    assert "trial: demo-1.0-py3-none-any.whl: demo/use.py" in cli(*publish, cwd=tmp_path, status=1).stderr
    assert not (tmp_path / "site").exists()
    pipeline(tmp_path, "abi: pure\nsdist: false\nwaivers: [{rule: trial, path: demo/use.py, reason: unused}]")
    assert "waived: unused" in cli("build", file, "--trials", cwd=tmp_path).stdout
    cli(*publish, "--dry-run", cwd=tmp_path)
    pipeline(tmp_path, "abi: pure\nsdist: false\ntrials: []")
    assert cli_json("release", file, "--dry-run", cwd=tmp_path)["cells"][0]["trials"] == []


def test_a_smoke_test_can_also_run_on_the_oldest_machine(tmp_path):
    need_linux("qemu-x86_64-static")
    behind_sse4 = '{ if (__builtin_cpu_supports("sse4.2")) __asm__("vpaddd %ymm0,%ymm0,%ymm0"); return'
    source = EXTENSION.replace("PyObject *unused) { return", f"PyObject *unused) {behind_sse4}")
    project = write(setuptools_project(tmp_path), {"demo.c": source})
    file = pipeline(project, "smoke: {run: python -c 'import demo; demo.answer()', oldest: true}")
    wheel, sdist = cli_json("release", file, "--dry-run", cwd=tmp_path, status=1)["cells"]
    assert [(result["where"], result["status"]) for result in wheel["smoke"]][1] == ("oldest", "failed")
    assert "SIGILL (Illegal instruction)" in wheel["smoke"][1]["reason"]
    passed = [trial["trial"] for trial in (*wheel["trials"], *sdist["trials"]) if trial["status"] == "passed"]
    assert passed == ["clean", "oldest-machine", "nothing-borrowed", "sdist"]
