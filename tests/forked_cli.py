"""Run shipway's command line in a process that is forked from one which has imported everything already.

The tests run it about a thousand times, and starting would take half of their time. Each run is still a process of its
own, with its own environment, folder and exit status. The tutorial and the tests of signals start it the usual way.
"""

import atexit
import gc
import json
import os
import pkgutil
import select
import shlex
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

# shipway imports these only when it needs them.
_LIBRARIES = """twine.commands.check twine.settings pypi_simple python_discovery cibuildwheel.options
readme_renderer.rst trove_classifiers abi3info capstone pefile elftools.elf.elffile pycxxfilt"""


@cache
def _server():
    """Start the server, which ends with this process, and return it with the address at which it listens."""
    folder = tempfile.TemporaryDirectory()
    with socket.create_server(address := f"{folder.name}/socket", family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, "serve", str(listener.fileno())],
            stdin=subprocess.PIPE,
            # Python would take a run's output for a file in which it can seek, if the server's own were one.
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[listener.fileno()],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
    atexit.register(folder.cleanup)
    assert (said := server.stdout.readline()) == b"ready\n", said + server.communicate()[0]
    return server, address


def run(arguments, cwd, changed_variables):
    """Return the finished process, or None if this run needs a Python that starts anew."""
    if sys.platform != "linux" or any(name.startswith(("PYTHON", "LC_", "LANG")) for name in changed_variables):
        return None
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        with outputs[0].open("ab") as stdout, outputs[1].open("ab") as stderr:
            descriptors = [stdout.fileno(), stderr.fileno()]
            status = _ask(_server()[1], arguments, cwd or Path.cwd(), os.environ | changed_variables, descriptors)
        return subprocess.CompletedProcess(arguments, status, *(file.read_text("utf-8") for file in outputs))


def shell_function():
    """Return the line of bash after which a script's `shipway` is forked too."""
    if sys.platform != "linux":
        return ""
    return f'shipway() {{ {shlex.join([sys.executable, "-IS", __file__, "ask", _server()[1]])} "$@"; }}\n'


def _ask(address, arguments, folder, variables, descriptors):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], descriptors)
        connection.sendall(json.dumps([list(map(str, arguments)), folder, variables], default=str).encode() + b"\n")
        return int(connection.recv(16) or 255)


def _of_pip(variables):
    return {name: value for name, value in variables.items() if name.startswith(("PIP_", "XDG_", "HOME"))}


def _become_the_command(connection):
    streams = [os.open(os.devnull, os.O_RDONLY), *socket.recv_fds(connection, 1, 2)[1]]
    arguments, folder, variables = json.loads(connection.makefile().readline())
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    if _of_pip(variables) != _of_pip(os.environ):
        import_module("shipway.host.package_index")._pip_settings.cache_clear()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    sys.argv = ["shipway", *arguments]
    try:
        import_module("shipway.cli").main()
    except SystemExit as stop:
        sys.stdout.flush()
        sys.stderr.flush()
        connection.sendall(b"%d" % (stop.code or 0))


def _warm_up():
    """Do what every run would do again with the same outcome."""
    for module in pkgutil.walk_packages(import_module("shipway").__path__, "shipway."):
        if not module.name.endswith(("__main__", "windows_job")):
            import_module(module.name)
    for library in _LIBRARIES.split():
        import_module(library)
    for model in ("shipway.pipeline.model.settings.Settings", "shipway.release.manifest.Manifest"):
        pkgutil.resolve_name(model).model_rebuild()
    import_module("shipway.host.package_index")._pip_settings(())
    import_module("shipway.host.cache").own_code()
    import_module("shipway.report.html")._template()


def _serve(listener):
    gc.disable()
    _warm_up()
    gc.freeze()
    gc.enable()
    print("ready", flush=True)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                try:
                    _become_the_command(connection)
                except BaseException:
                    traceback.print_exc()
                os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        _serve(socket.socket(fileno=int(sys.argv[2])))
    else:
        sys.exit(_ask(sys.argv[2], sys.argv[3:], Path.cwd(), dict(os.environ), [1, 2]))
