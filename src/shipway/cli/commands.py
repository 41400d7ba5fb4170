"""The table of commands. Only the module of the command that runs is imported."""

import os
import sys
from importlib import import_module

import shipway
from shipway.cli.parsing import Command, CommandParser
from shipway.errors import UsageError, unknown_word

# Each command has its function and the first line of its help, so that --help need not import them all.
COMMANDS = {
    "init": ("adopt.init", "Write a release pipeline for an existing project."),
    "doctor": ("adopt.doctor", "Show what this machine can build, and what to install."),
    "plan": ("plan.plan", "Show what a pipeline would build, without building it."),
    "build": ("build.build", "Build and check the wheels, sdists and NuGet packages."),
    "shell": ("build.shell", "Open a shell in a build's environment, to debug it."),
    "check": ("check.check", "Check that packages are optimized and fit to ship."),
    "try": ("trying.try_", "Install and import packages as a new user would."),
    "accept": ("accepting.accept", "Accept that one version loses something that the release before it had."),
    "smoke": ("build.smoke", "Run the smoke tests on packages that are already built."),
    "collect": ("build.collect", "Merge the packages that several CI jobs or machines built."),
    "publish": ("publish.publish", "Check, try and upload built packages to PyPI, NuGet or another index."),
    "release": ("build.release", "Build, check, test and upload a release in one command."),
    "yank": ("yank.yank", "Withdraw a published version, without deleting anything."),
    "ci": ("ci.ci", "Write the workflow for GitHub Actions or Azure Pipelines."),
    "lock": ("ci.lock", "Write the lock files that pin shipway's dependencies in CI."),
    "fetch": ("publish.fetch", "Download the published packages of this version."),
    "setup-cuda": ("ci.setup_cuda", "Install a CUDA toolkit in a CI job."),
    "explain": ("check.explain", "Explain a rule of `shipway check`, and how to satisfy it."),
    "schema": ("plan.schema", "Print the JSON Schema of a pipeline file or of a report."),
    "cache": ("adopt.cache", "Show the size of the build cache, or clean it."),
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
    module, _, function = COMMANDS[name][0].partition(".")
    found: Command = getattr(import_module(f"shipway.cli.{module}"), function)
    return found


def run(words: list[str]) -> int:
    if not words or words[0] in ("--help", "-h"):
        lines = "\n".join(f"  {name:<12}{summary}" for name, (_, summary) in COMMANDS.items())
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
