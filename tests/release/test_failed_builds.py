"""A build that fails or is interrupted says why, harms nothing, and can be debugged."""

import signal
import subprocess
import time

import psutil
import pytest

from extension_builds import TWO_VARIANTS, before_setup
from shipway.release.manifest import read_manifest
from support import (
    cli,
    cli_json,
    command,
    need_linux,
    pipeline,
)


def test_a_failed_cell_shows_its_error_hides_secrets_and_stops_no_other(project):
    need_linux()
    before_setup(project, "print(os.environ['MY_TOKEN'], 'TWINE_PASSWORD' in os.environ)")
    file = pipeline(project, TWO_VARIANTS.replace("MODE: other", "CFLAGS: -DANSWER=undeclared_thing"))
    secrets = {"MY_TOKEN": "hunter2hunter2", "TWINE_PASSWORD": "swordfish"}
    done = cli("build", file, "--output", project / "out", status=1, env=secrets)
    assert "failed: other-" in done.stdout
    assert "undeclared_thing" in done.stdout
    assert [cell.status for cell in read_manifest(project / "out").cells] == ["built", "failed"]
    written = done.output + "".join(f.read_text(encoding="utf-8") for f in (project / "out").rglob("*.[lj]*"))
    assert "*** False" in written
    assert "hunter2" not in written


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_child_and_no_half_package_and_the_build_resumes(project, tmp_path, interruption):
    need_linux()
    marker = tmp_path / "started"
    stall = "p = subprocess.Popen(['sleep', '600'], start_new_session=True); "
    stall += f"open({str(marker)!r}, 'w').write(str(p.pid)); p.wait()"
    before_setup(project, f"if os.environ.get('MODE') and not os.path.exists({str(marker)!r}): {stall}")
    arguments = ["build", pipeline(project, TWO_VARIANTS), "--output", project / "out", "--jobs", "1"]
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
    assert [path.name for path in (project / "out").iterdir()] == ["logs"]
    assert [cell["cached"] for cell in cli_json(*arguments)["cells"]] == [True, False]
