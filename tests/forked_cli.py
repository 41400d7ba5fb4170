"""Run shipway's command line in a process that is forked from one which has imported everything already.

The tests run it about a thousand times, and imports would take a third of their time. Each run is still a process of
its own, with its own environment, folder and exit status. The tests of workflows start it the usual way.
"""

import gc
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
from functools import cache
from importlib import import_module
from pathlib import Path

_in_use = threading.Lock()


@cache
def _server():
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables
    )


def run(arguments, cwd, changed_variables):
    """Return the finished process, or None if this run needs a Python that starts anew."""
    changes_the_start = any(name.startswith(("PYTHON", "LC_", "LANG")) for name in changed_variables)
    if sys.platform != "linux" or changes_the_start or not _in_use.acquire(blocking=False):
        return None
    try:
        with tempfile.TemporaryDirectory() as folder:
            outputs = [str(Path(folder, name)) for name in ("stdout", "stderr")]
            request = [list(map(str, arguments)), str(cwd or Path.cwd()), os.environ | changed_variables, outputs]
            _server().stdin.write(f"{json.dumps(request, default=str)}\n".encode())
            _server().stdin.flush()
            status = int(_server().stdout.readline())
            return subprocess.CompletedProcess(arguments, status, *(Path(file).read_text("utf-8") for file in outputs))
    finally:
        _in_use.release()


def _become_the_command(arguments, folder, variables, outputs):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, file in enumerate(outputs, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    sys.argv = ["shipway", *arguments]
    import_module("shipway.cli").main()
    sys.exit(0)


def _serve():
    package = import_module("shipway")
    for module in pkgutil.walk_packages(package.__path__, "shipway."):
        if not module.name.endswith(("__main__", "windows_job")):
            import_module(module.name)
    for model in ("shipway.pipeline.model.settings.Settings", "shipway.release.manifest.Manifest"):
        pkgutil.resolve_name(model).model_rebuild()
    gc.freeze()
    for line in iter(sys.stdin.buffer.readline, b""):
        if (child := os.fork()) == 0:
            _become_the_command(*json.loads(line))
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    _serve()
