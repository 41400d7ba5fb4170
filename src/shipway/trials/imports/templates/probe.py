"""Import the modules that a job lists, and append what happens to a journal, one line of JSON at a time.

It runs on the trial's own Python, from 3.7 on, and may be killed at any moment.
"""

import faulthandler
import importlib
import io
import json
import os
import sys
from importlib.machinery import ExtensionFileLoader
from time import monotonic

with open(sys.argv.pop(), encoding="utf-8") as file:
    JOB = json.load(file)
MOST_EVENTS_OF_A_STEP = 20000
OWN_PROCESS = os.getpid()
known_libraries = set()
loaded_extensions = set()
events_of_the_step = set()
deadline = float("inf")


def record(**event):
    # A child that the package forked comes through here too.
    if os.getpid() == OWN_PROCESS:
        # The file is not kept open, as a package may close every descriptor.
        journal = os.open(JOB["journal"], os.O_WRONLY | os.O_APPEND)
        os.write(journal, json.dumps(event).encode() + b"\n")
        os.close(journal)


def record_progress(kind, value):
    """Record an event once in each step, and within limits. A loop then shows no progress, and is stopped."""
    is_within_limits = len(events_of_the_step) < MOST_EVENTS_OF_A_STEP and monotonic() < deadline
    if is_within_limits and (kind, value) not in events_of_the_step:
        events_of_the_step.add((kind, value))
        record(**{kind: value})


class ImportWitness:
    """An import hook that records each import and finds no module itself."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        record_progress("importing", name)


class EmptyInput(io.FileIO):
    """A standard input that is always empty, and records each attempt to read it."""

    def readinto(self, buffer):
        record_progress("read_input", True)
        return 0

    def readall(self):
        record_progress("read_input", True)
        return b""


def is_refused(library):
    return os.path.basename(str(library)).partition(".so")[0] in JOB["refused"]


def refuse_to_open(event, arguments):
    """Raise OSError, as an audit hook, when ctypes opens a library that the job refuses."""
    if event == "ctypes.dlopen" and is_refused(arguments[0]):
        raise OSError(f"{arguments[0]}: cannot open shared object file: No such file or directory")


def hide_refused_libraries():
    """Make ctypes neither find nor open the libraries that the job refuses."""
    util = importlib.import_module("ctypes.util")
    find = util.find_library
    util.find_library = lambda name: None if is_refused(f"lib{name}") else find(name)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(refuse_to_open)


def note_loaded_extensions():
    """Patch the import system to add the path of each extension module that it loads to `loaded_extensions`."""
    execute = ExtensionFileLoader.exec_module

    def exec_module(loader, module):
        execute(loader, module)
        loaded_extensions.add(os.path.realpath(loader.path))

    ExtensionFileLoader.exec_module = exec_module


def new_libraries():
    """Return the paths of the shared libraries that this process has loaded since the last call."""
    if not JOB["lists_libraries"]:
        return []
    with open("/proc/self/maps", "rb") as maps:
        rows = (line.rstrip(b"\n").split(None, 5) for line in maps if b" r-xp " in line or b" rwxp " in line)
        found = {os.fsdecode(row[5]) for row in rows if row[5:] and row[5].startswith(b"/")} - known_libraries
    known_libraries.update(found)
    return sorted(found)


def exception_chain(error):
    """Return an exception and those that led to it, each as its type, message, what it lacks and its frames."""
    chain = []
    while error is not None and len(chain) < 8:
        frames = []
        trace = error.__traceback__
        while trace:
            code = trace.tb_frame.f_code
            name = trace.tb_frame.f_globals.get("__name__")
            frames.append([code.co_filename, trace.tb_lineno, str(name) if code.co_name == "<module>" else None])
            trace = trace.tb_next
        lacking = getattr(error, "name", None) if isinstance(error, ImportError) else getattr(error, "filename", None)
        chain.append([type(error).__name__, str(error)[:4000], lacking and str(lacking), frames[-60:]])
        error = error.__cause__ or error.__context__
    return chain


def load(step):
    """Carry out one step: open a shared library, or import a module and look up a script's entry point in it."""
    if step.get("library"):
        importlib.import_module("ctypes").CDLL(step["library"])
        return
    # A package may have loaded its extension under another name, and a second time would be no fair test.
    if not step["attribute"] and os.path.realpath(step["file"]) in loaded_extensions:
        return
    found = importlib.import_module(step["module"])
    for name in filter(None, step["attribute"].split(".")):
        found = getattr(found, name)
    if step["condition"]:
        usual = {name: importlib.import_module(name) for name in ("os", "platform", "sys")}
        assert not eval(step["condition"], {**usual, **vars(found)})


def use_the_neighbour():
    """Load the job's C++ library, if it has one, and have it do its work."""
    if JOB["neighbour"] and importlib.import_module("ctypes").CDLL(JOB["neighbour"]).work() != 42:
        raise RuntimeError("the other library gives a wrong result")


def main():
    """Carry out the job's steps and record each in the journal, skipping the submodules of a module that failed."""
    global deadline
    faulthandler.enable()
    sys.stdin = io.TextIOWrapper(io.BufferedReader(EmptyInput(0, closefd=False)))
    sys.meta_path.insert(0, ImportWitness)
    note_loaded_extensions()
    if JOB["refused"]:
        hide_refused_libraries()
    new_libraries()
    if JOB["neighbour_is_first"]:
        use_the_neighbour()
    failed = set()
    for number, step in enumerate(JOB["steps"]):
        if not failed.isdisjoint(step.get("packages", ())):
            continue
        record(started=number)
        events_of_the_step.clear()
        deadline = monotonic() + JOB["longest_step"]
        raised = []
        try:
            load(step)
            use_the_neighbour()
        except BaseException as error:
            raised = exception_chain(error)
            failed.update([] if step.get("attribute") or step.get("condition") else [step.get("module")])
        if os.getpid() != OWN_PROCESS:
            os._exit(0)
        has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
        record(ended=number, raised=raised, libraries=new_libraries(), has_gil=has_gil)
    record(finished=True)


if __name__ == "__main__":
    main()
