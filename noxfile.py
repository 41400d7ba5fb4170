"""Developer sessions, and one for each cell of the sample. `python dev.py SESSION` sets up what they run in."""

import sys
from pathlib import Path

import nox

import shipway.nox
from shipway.inspect.helpers import cores

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "tests"]

SAMPLE = "pipelines/release.yml"
BENCHMARKS = ("accuracy", "baselines", "catch_rate", "thresholds", "check_speed", "plan_speed", "build_speed")
BENCHMARKS += ("trial_speed", "sharing_speed", "releases", "published_wheels", "speed_trust")
shipway.nox.sessions(SAMPLE)


def python(session: nox.Session, *arguments: str) -> None:
    session.run(sys.executable, *arguments)


@nox.session
def sample(session: nox.Session) -> None:
    """Rehearse the sample's whole release."""
    python(session, "-m", "shipway", "release", SAMPLE, "--dry-run", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests."""
    # One worker more than there are cores makes up for the time that tests spend waiting for servers and downloads.
    python(session, "-m", "pytest", "-n", str(cores() + 1), "--dist", "loadgroup", *session.posargs)


@nox.session
def quick(session: nox.Session) -> None:
    """Run the tests that need no compiler, server or download."""
    python(session, "-m", "pytest", "-m", "quick", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code, and mypy on the source."""
    python(session, "-m", "ruff", "check")
    python(session, "-m", "ruff", "format", "--check")
    for system in ("linux", "win32"):
        python(session, "-m", "mypy", "--platform", system, "--cache-dir", f".mypy_cache/{system}")


@nox.session
def generate(session: nox.Session) -> None:
    """Write the files that come from the source: the rules page, the pipeline's schema and the release workflows."""
    for file, command in (("rules.md", ["explain", "--all"]), ("pipeline.schema.json", ["schema"])):
        text = session.run(sys.executable, "-m", "shipway", *command, silent=True)
        Path("docs", file).write_text(str(text), encoding="utf-8", newline="\n")
    for pipeline in (SAMPLE, "pipelines/shipway.yml"):
        python(session, "-m", "shipway", "ci", pipeline, "--provider", "github")


@nox.session
def picture(session: nox.Session) -> None:
    """Draw the README's picture of the HTML report, with Chromium."""
    python(session, "benchmarks/report_picture.py", "docs/report.png")


@nox.session
@nox.parametrize(
    "name",
    [nox.param(name, id=name) for name in BENCHMARKS],
)
def benchmark(session: nox.Session, name: str) -> None:
    """Measure what docs/measurements.md reports."""
    # pip compiled the peers as it installed them. A checkout has no bytecode under PYTHONDONTWRITEBYTECODE.
    python(session, "-m", "compileall", "-q", "src")
    python(session, f"benchmarks/{name}.py", *session.posargs)


@nox.session
def adopt(session: nox.Session) -> None:
    """Take real public projects from their sdists through init and build, and through the manual's recipes."""
    python(session, "benchmarks/real_projects.py", *session.posargs)


@nox.session(venv_backend="venv")
def fuzz(session: nox.Session) -> None:
    """Fuzz the readers with atheris, for a minute unless told otherwise."""
    session.install("--editable", ".[cross]", "atheris", "pytest")
    session.run("python", "tests/fuzz.py", session.create_tmp(), *(session.posargs or ["-max_total_time=60"]))
