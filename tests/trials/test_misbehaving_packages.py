"""A package that hangs, crashes, floods or leaves processes behind gets a finding, and harms nothing."""

import json
import os
import subprocess
import time

import psutil

from support import cli, command, write
from tried import found, pure, tried

DAEMON = """
import subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
open({note!r}, "w").write(str(child.pid))
"""


def test_each_misbehaviour_is_named_and_the_other_modules_are_still_tried(tmp_path):
    modules = {
        "a_hangs": "import time; time.sleep(600)",
        "b_crashes": "import os; os.abort()",
        "c_ends": "import os; os._exit(0)",
        "d_floods": "while True: print('x' * 10_000)",
        "e_exits": "raise SystemExit(2)",
        "f_reads": "import sys; sys.stdin.read()",
        "g_asks": "input()",
        "h_forks": DAEMON.format(note=str(tmp_path / "pid")),
        "i_closes": "import os; os.closerange(3, 1000)",
        "i_lacks": "import demo.absent",
    }
    files = {"demo/__init__.py": "", **{f"demo/{name}.py": text for name, text in modules.items()}}
    report = tried(pure(tmp_path, files), "--timeout", "5", "--only", "clean", status=1)
    errors = {finding["path"][5:-3]: finding["message"] for finding in found(report, "error")}
    assert list(errors) == ["a_hangs", "b_crashes", "c_ends", "d_floods", "i_lacks"]
    assert "hung, and was stopped after 5 s" in errors["a_hangs"]
    assert "printed more than 16 MiB" in errors["d_floods"]
    warnings = " ".join(finding["message"] for finding in found(report, "warning"))
    for words in ("SystemExit: 2", "f_reads` reads standard input", "it reads standard input", "leaves processes"):
        assert words in warnings
    child = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_loop_makes_no_progress_and_is_stopped(tmp_path):
    loops = {"reads": "sys.stdin.readline()", "retries": "importlib.util.find_spec('absent')"}
    start = "import importlib.util, sys, time\nwhile not time.sleep(0.01): "
    file = pure(tmp_path, {f"{name}.py": start + loop for name, loop in loops.items()})
    reads, retries = found(tried(file, "--timeout", "2", "--only", "clean", status=1), "error")
    assert "hung, and was stopped after 2 s, as it kept reading standard input" in reads["message"]
    assert "hung" in retries["message"]


def test_an_import_does_not_outlive_a_shipway_that_is_killed(tmp_path):
    code = f"import os, time\nwith open({str(tmp_path / 'pid')!r}, 'w') as f: f.write(str(os.getpid()))\ntime.sleep(90)"
    note = write(tmp_path, {"pid": ""}) / "pid"
    places = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(tmp_path))
    with subprocess.Popen(command("try", pure(tmp_path, {"demo.py": code})), env=os.environ | places) as shipway:
        while not note.read_text() and shipway.poll() is None:
            time.sleep(0.1)
        importing = psutil.Process(int(note.read_text()))
        shipway.kill()
    psutil.wait_procs([importing], 10)
    assert not importing.is_running() or importing.status() == psutil.STATUS_ZOMBIE


def test_a_package_that_keeps_python_from_exiting_fails(tmp_path):
    code = "import threading, time; threading.Thread(target=time.sleep, args=[600]).start()"
    file = pure(tmp_path, {"demo/__init__.py": code})
    (error,) = found(tried(file, "--timeout", "3", "--only", "clean", status=1), "error")
    assert "Python cannot exit: it hung" in error["message"]


def test_a_trial_sees_no_secret_and_leaves_no_file(tmp_path):
    code = f"""
    import json, os, pathlib, tempfile
    pathlib.Path({str(tmp_path / "seen.json")!r}).write_text(json.dumps(dict(os.environ)))
    for folder in (pathlib.Path.home(), pathlib.Path.cwd(), pathlib.Path(tempfile.gettempdir())):
        (folder / "litter").touch()
    """
    file, room = pure(tmp_path, {"demo.py": code}), tmp_path / "room"
    write(room, {"kept": ""})
    secrets = {
        "TWINE_PASSWORD": "hunter2-a",
        "DEPLOY": "hunter2-b",
        "PIP_EXTRA_INDEX_URL": "http://u:hunter2-c@localhost/",
    }
    places = dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), str(room))
    done = cli("try", file, "--no-cache", "--verbose", env=secrets | places, cwd=room)
    seen = (tmp_path / "seen.json").read_text()
    assert "PATH" in json.loads(seen)
    assert "hunter2" not in seen + done.output
    assert [path.name for path in room.iterdir()] == ["kept"]
