"""Small packages for the tests of `shipway try`, and an index of their dependencies in a folder."""

import sysconfig
import textwrap

from support import EXTENSION, LINUX, cli_json, library, wheel, zig


def pure(folder, files, **metadata):
    members = {name: textwrap.dedent(text) for name, text in files.items()}
    return wheel(folder, members, "any", python="py3-none", **metadata)


def extension(folder, name="_c", code="", flags=(), compiler=None, suffix=".c"):
    """An abi3 extension. `code` is added to it, and may have a constructor."""
    source = f"#define Py_LIMITED_API 0x030b0000\n{EXTENSION.replace('PyInit_demo', f'PyInit_{name}')}\n{code}"
    flags = ["-O2", "-w", f"-I{sysconfig.get_path('include')}", *flags]
    return library(folder / f"{name}.abi3.so", source, flags, compiler or zig(LINUX), suffix)


def only_from(folder):
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}


def tried(*arguments, status=0, env=None, cwd=None):
    return cli_json("try", "--no-cache", *arguments, status=status, env=env, cwd=cwd)


def statuses(report):
    return {trial["trial"]: trial["status"] for trial in report["trials"]}


def found(report, severity):
    return [finding for finding in report["findings"] if finding["severity"] == severity]


def by_module(report, severity):
    """The last names of the modules that the findings of this severity are about."""
    return {
        finding["path"] and finding["path"].rpartition("/")[2].partition(".")[0] for finding in found(report, severity)
    }
