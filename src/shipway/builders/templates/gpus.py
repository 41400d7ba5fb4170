"""Let a build script that asks torch about GPUs see the variant's, and not those of the machine that builds.

A CPU variant sees no GPU and no CUDA toolkit. A placeholder wheel for torch brings this module into the build
environment, and imports it at every start.
"""

import errno
import os
import shutil
import sys
from importlib.machinery import PathFinder
from types import SimpleNamespace

GPUS = [tuple(map(int, name.split("."))) for name in os.environ.get("SHIPWAY_GPUS", "").split() if name != "none"]
ANSWERS = {
    "is_available": lambda: bool(GPUS),
    "device_count": lambda: len(GPUS),
    "current_device": lambda: 0,
    "get_device_capability": lambda device=0: GPUS[device or 0],
    "get_device_properties": lambda device=0: SimpleNamespace(major=GPUS[device or 0][0], minor=GPUS[device or 0][1]),
}


def for_the_project(answer, original):
    """Return a function that gives `answer` to the project's code. torch itself has to know the real machine."""

    def ask(*arguments, **options):
        is_torch = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] == "torch"
        return (original if is_torch else answer)(*arguments, **options)

    return ask


def show_the_gpus(cuda):
    for name in ANSWERS.keys() & vars(cuda).keys():
        setattr(cuda, name, for_the_project(ANSWERS[name], getattr(cuda, name)))


def hide_the_toolkit(cpp_extension):
    cpp_extension.CUDA_HOME = None


def is_nvcc(program):
    return os.path.splitext(os.path.basename(os.fsdecode(program)))[0] == "nvcc"


def refuse_nvcc(event, arguments):
    if event == "subprocess.Popen" and is_nvcc(arguments[0] or ""):
        raise FileNotFoundError(
            errno.ENOENT, "This variant has no accelerator, so its build has no CUDA toolkit", "nvcc"
        )


class Finder:
    def __init__(self, changes):
        self.changes = changes

    def find_spec(self, name, path=None, target=None):
        spec = PathFinder.find_spec(name, path) if name in self.changes else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_change(module):
                execute(module)
                self.changes[name](module)

            spec.loader.exec_module = execute_and_change
        return spec


if GPUS:
    sys.meta_path.insert(0, Finder({"torch.cuda": show_the_gpus}))
elif "SHIPWAY_GPUS" in os.environ:
    sys.meta_path.insert(0, Finder({"torch.cuda": show_the_gpus, "torch.utils.cpp_extension": hide_the_toolkit}))
    sys.addaudithook(refuse_nvcc)
    which = shutil.which
    shutil.which = lambda cmd, *arguments, **options: None if is_nvcc(cmd) else which(cmd, *arguments, **options)
