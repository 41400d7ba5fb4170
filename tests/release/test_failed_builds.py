"""A build that fails or is interrupted says why, harms nothing, and can be debugged."""

import re
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from extension_builds import TWO_PURE, TWO_VARIANTS, before_packing, before_setup
from shipway.release.manifest import read_manifest
from support import (
    cli,
    cli_json,
    command,
    need_linux,
    pipeline,
    write,
)


def test_a_failed_cell_shows_its_error_hides_secrets_and_stops_no_other(project):
    need_linux()
    before_setup(project, "print(os.environ['MY_TOKEN'], 'TWINE_PASSWORD' in os.environ)")
    file = pipeline(
        project, TWO_VARIANTS.replace("MODE: other", "CFLAGS: -DANSWER=undeclared_thing") + "pass-secrets: MY_TOKEN"
    )
    secrets = {"MY_TOKEN": "hunter2hunter2", "TWINE_PASSWORD": "swordfish"}
    done = cli("build", file, "--output", project / "out", status=1, env=secrets)
    assert "failed: other-" in done.stdout
    assert "undeclared_thing" in done.stdout
    assert [cell.status for cell in read_manifest(project / "out").cells] == ["built", "failed"]
    written = done.output + "".join(f.read_text(encoding="utf-8") for f in (project / "out").rglob("*.[lj]*"))
    assert "*** False" in written
    assert "hunter2" not in written


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_child_and_no_half_package_and_the_build_resumes(pure, tmp_path, interruption):
    need_linux()
    marker = tmp_path / "started"
    stall = "p = subprocess.Popen(['sleep', '600'], start_new_session=True); "
    stall += f"open({str(marker)!r}, 'w').write(str(p.pid)); p.wait()"
    before_packing(pure, f"if os.environ.get('MODE') and not os.path.exists({str(marker)!r}): {stall}")
    arguments = ["build", pipeline(pure, TWO_PURE), "--output", pure / "out", "--jobs", "1"]
    process = subprocess.Popen(
        command(*arguments),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (marker.exists() and marker.read_text()):
        assert process.poll() is None
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(interruption)
    said = process.communicate(timeout=60)[1]
    assert "Traceback" not in said
    assert said.endswith("interrupted\n")
    assert process.returncode == 130
    assert int(marker.read_text()) in [child.pid for child in children]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=2)[1])
    assert [path.name for path in (pure / "out").iterdir()] == ["logs"]
    assert [cell["cached"] for cell in cli_json(*arguments)["cells"]] == [True, False]


def test_a_compile_error_opens_the_summary_and_its_tree_can_be_kept_and_entered(project, tmp_path, monkeypatch):
    need_linux()
    # Another test's build of a project with this name would take the kept tree's place.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before_setup(project, "open('made-by-the-build', 'w')")
    file = pipeline(write(project, {"demo.c": "#error on <purpose>\n#error again"}), "environment: {MODE: a b}")
    done = cli("build", "release.yml", "--keep", cwd=project, status=1, env={"SHIPWAY_TRACEBACK": "1"})
    first = done.stdout.splitlines()[0]
    assert re.fullmatch(r"failed: (cpu-\S+): demo\.c:1:2: error: #error on <purpose>", first)
    assert "\ngate passed" not in done.stdout
    assert "Traceback (most recent call last)" in done.stderr
    cell, report = first.split(": ")[1], (project / "dist" / "report.html").read_text(encoding="utf-8")
    assert "<title>shipway: failed" in report
    assert f'<a href="logs/{cell}.log">' in report
    assert ("error on &lt;purpose&gt;\n" in report, "\\n" in report) == (True, False)
    kept = Path(re.search(r"Its project folder is kept: (.*)", done.stdout)[1])
    assert (kept / "made-by-the-build").is_file()
    assert f"To debug it: shipway shell release.yml --cell {cell}\n" in done.stdout

    code = "import os, setuptools; print(os.getcwd(), os.environ['MODE'], os.environ['CFLAGS'][:3], sep='|'); exit(7)"
    inside = cli("shell", file, "--cell", cell, "--", "python", "-c", code, cwd=project, status=7)
    assert inside.stdout == f"{kept}|a b|-O3\n"
    assert "as the failed build left it" in inside.stderr
    cli("build", "release.yml", cwd=project, status=1)
    assert not kept.exists()


def test_verbose_shows_the_tools_output_with_secrets_hidden(pure):
    file = pipeline(pure, "abi: pure\nsdist: false\nbefore: python step.py\npass-secrets: MY_TOKEN")
    write(pure, {"step.py": "import os; print('I see', os.environ['MY_TOKEN']); exit(1)"})
    secret = {"MY_TOKEN": "hunter2hunter2"}
    assert "I see" not in cli("build", file, cwd=pure, env=secret, status=1).stderr
    done = cli("release", file, "--dry-run", "--verbose", "--keep", cwd=pure, env=secret, status=1)
    assert "cpu-any-py3 | I see ***\n" in done.stderr
    assert Path(re.search(r"Its project folder is kept: (.*)", done.stdout)[1], "step.py").is_file()
    inside = cli("shell", file, "--cell", "cpu-any-py3", "--", "python", "-V", cwd=pure, env=secret)
    assert "A step failed, so this is the steps' own tree" in inside.stderr


@pytest.mark.quick
def test_a_shell_for_an_unknown_cell_is_refused(tmp_path):
    assert 'Did you mean "sdist"?' in cli("shell", pipeline(tmp_path), "--cell", "sdsit", status=2).stderr


def test_a_cell_without_its_tools_is_named_and_the_others_go_on(project, tmp_path):
    need_linux()
    variants = "variants: {cpu: {}, gpu: {name: demo-gpu}}\noverrides: {variant: gpu, builder: cibuildwheel}"
    file = pipeline(project, f"sdist: false\npython: '3.11'\n{variants}")
    arguments = ["build", file, "--output", tmp_path / "dist"]
    report = cli(*arguments).stdout
    assert "not built: gpu-linux-x86_64-cp311\n  for cibuildwheel's Linux wheels, a running Docker" in report
    assert "Incomplete, so it cannot be published" in report
    cli(*arguments, "--strict", status=1)
    cli(*arguments, "--cell", "gpu-linux-x86_64-cp311", status=1)
    assert 'Did you mean "gpu"?' in cli(*arguments, "--variant", "gpus", status=2).stderr
