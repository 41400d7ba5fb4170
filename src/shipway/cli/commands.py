"""The table of commands. Only the module of the command that runs is imported."""

import os
import sys
from importlib import import_module
from pathlib import Path

import shipway
from shipway.cli.parsing import Command, CommandParser
from shipway.errors import UsageError, unknown_word

# These are the module and the name of each command's function, in the order of the help.
COMMANDS = {
    "init": "adopt.init",
    "doctor": "adopt.doctor",
    "plan": "plan.plan",
    "build": "build.build",
    "shell": "build.shell",
    "check": "check.check",
    "try": "trying.try_",
    "accept": "accepting.accept",
    "smoke": "build.smoke",
    "collect": "build.collect",
    "publish": "publish.publish",
    "release": "build.release",
    "yank": "yank.yank",
    "ci": "ci.ci",
    "lock": "ci.lock",
    "fetch": "publish.fetch",
    "setup-cuda": "ci.setup_cuda",
    "explain": "check.explain",
    "schema": "plan.schema",
    "cache": "adopt.cache",
}
_HELP = """usage: shipway COMMAND [OPTIONS]

Build CPU and GPU wheels and NuGet packages from one pipeline file, prove that
they are optimized, and upload them to PyPI, NuGet or your own index.

commands:
{}

options:
  --version   Show shipway's version and exit.
  --help, -h  Show this help and exit. After a command, show that command's."""


def command_named(name: str) -> Command:
    if name not in COMMANDS:
        raise UsageError(unknown_word("command", name, [*COMMANDS, "--help", "--version"]))
    module, _, function = COMMANDS[name].partition(".")
    found: Command = getattr(import_module(f"shipway.cli.{module}"), function)
    return found


def _summary(name: str) -> str:
    """Return the first line of a command's help. It is read from the source, as importing every command is slow."""
    module, _, function = COMMANDS[name].partition(".")
    source = Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    return source.partition(f"\ndef {function}(")[2].split("\n")[1].strip(' "')


def run(words: list[str]) -> int:
    if not words or words[0] in ("--help", "-h"):
        lines = "\n".join(f"  {name:<12}{_summary(name)}" for name in COMMANDS)
        print(_HELP.format(lines), file=sys.stdout if words else sys.stderr)
        return 0 if words else UsageError.exit_status
    if words[0] == "--version":
        print(f"shipway {shipway.__version__}")
        return 0
    if sys.platform == "win32":
        words = [path for word in words for path in expanded(word)]
    command = command_named(words[0])
    return command.run(CommandParser(words[0], command).read(words[1:])) or 0


def expanded(word: str) -> list[str]:
    """Expand the wildcards, variables and home folder in an argument, which no shell on Windows has done."""
    from glob import glob

    word = os.path.expandvars(os.path.expanduser(word))  # noqa: PTH111
    return sorted(glob(word, recursive=True)) or [word]  # noqa: PTH207
