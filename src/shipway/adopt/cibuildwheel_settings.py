"""What a project's cibuildwheel settings, in its files and its workflows, say of each wheel."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from shipway.adopt.workflow_runs import NO_RUN, WorkflowRun, runs_in_workflows
from shipway.builders.cibuildwheel.identifiers import identifier, identifier_of, pythons_for
from shipway.errors import UsageError
from shipway.internals import cibuildwheel
from shipway.internals.cibuildwheel import ProjectOptions
from shipway.pipeline import pythons
from shipway.pipeline.cells import Cell
from shipway.pipeline.model.checks import SmokeTest
from shipway.pipeline.platforms import OS_TITLES, PLATFORMS, Platform

_ARM_RUNNER = re.compile(r"arm|aarch64|macos(?!-1[0-3]|.*-(intel|large))", re.I)
_NEEDS_A_SHELL = re.compile(r"[$%`]|^(cd|export|set|source) |^\w+=|\{wheel\}")
_SELECTOR = re.compile(r"CIBW_(BUILD|SKIP|ARCHS\w*|ENABLE|PLATFORM)")
_REPLACED = re.compile(r"CIBW_(\w+_IMAGE|OUTPUT_DIR|PRERELEASE_PYTHONS|FREE_THREADED_SUPPORT|ALLOW_EMPTY)")
_ONLY_UNDER_CIBUILDWHEEL = ("before-all", "before-build", "environment", "config-settings", "before-test")
_DEPLOYMENT_TARGET = "MACOSX_DEPLOYMENT_TARGET"
_SYSTEM_OF_A_RUNNER = {"linux": "ubuntu|linux", "windows": "windows", "macos": "macos"}
Build = tuple[str, str]
"""A platform and a Python."""


class CibuildwheelSettings:
    """A project's settings. `left` gathers a message for each that a pipeline cannot take over."""

    def __init__(self, repository: Path, folder: Path) -> None:
        self._in_files = {system: ProjectOptions(system, folder, {}) for system in OS_TITLES}
        retired = self._in_files["linux"].retired
        self.left = dict.fromkeys(f"{name}: cibuildwheel no longer takes it, so remove it" for name in retired)
        self.is_certain = True
        """Whether all that selects the builds could be read."""
        self.selected: dict[Build, tuple[WorkflowRun, ProjectOptions]] = {}
        for run in list(runs_in_workflows(repository)) or [NO_RUN] * self._in_files["linux"].is_stated:
            try:
                self.selected = dict(self._select(run, repository, folder)) | self.selected
            except UsageError as error:
                self.left[f"a workflow's variables: {error}"] = None
                self.is_certain = False

    def _select(
        self, run: WorkflowRun, repository: Path, folder: Path
    ) -> Iterator[tuple[Build, tuple[WorkflowRun, ProjectOptions]]]:
        """Yield each build that a run selects, with the run's known variables and the options that they give."""
        computed = [name for name, value in run.variables.items() if "${{" in value]
        self.left |= dict.fromkeys(f"{name}: a workflow computes its value" for name in computed)
        self.is_certain &= not any(map(_SELECTOR.fullmatch, computed))
        run = run._replace(variables={name: value for name, value in run.variables.items() if name not in computed})
        file = repository / run.config_file.replace("{package}", str(folder))
        if run.config_file:
            self.left[f"{run.config_file}: builds read it only as the project's cibuildwheel.toml"] = None
        named = [system for system, labels in _SYSTEM_OF_A_RUNNER.items() if re.search(labels, run.runner, re.I)]
        stated = run.variables.get("CIBW_PLATFORM", "")
        for system in [stated] if stated in OS_TITLES else named or _SYSTEM_OF_A_RUNNER:
            options = ProjectOptions(system, folder, run.variables, str(file) if file.is_file() else "")
            for name, platform in PLATFORMS.items():
                if platform.os == system and _is_among(platform, options.architectures, run.runner):
                    builds = ((name, python) for python in pythons_for(name))
                    yield from ((build, (run, options)) for build in builds if options.selects(identifier_of(*build)))

    def _run_of(self, build: Build) -> tuple[WorkflowRun, ProjectOptions]:
        """Return the run that builds a wheel, or else one that builds for its system, or else the files alone."""
        system = PLATFORMS[build[0]].os
        alike = (run for (platform, _), run in self.selected.items() if PLATFORMS[platform].os == system)
        return self.selected.get(build) or next(alike, (NO_RUN, self._in_files[system]))

    def supports(self, python: str) -> bool:
        return f"3.{pythons.release_of(python)[1]}.99" in self._in_files["linux"].requires_python

    def names(self, build: Build) -> tuple[bool, bool]:
        """Return whether the settings choose a build's platform, and its Python, and do not leave them to defaults."""
        run, options = self._run_of(build)
        names_pythons = options.words("build") not in ([], ["*"])
        return _is_among(PLATFORMS[build[0]], options.architectures - {"auto"}, run.runner), names_pythons

    def overrides(self, build: Build, floor: tuple[int, ...]) -> dict[str, Any]:
        """Return the settings with which a pipeline builds a wheel as the workflow did, and for the published floor."""
        run, options = self._run_of(build)
        platform = PLATFORMS[build[0]]
        own = identifier_of(*build)
        elsewhere = tuple(f"_{system.upper()}" for system in OS_TITLES.keys() - {platform.os})
        kept = (name for name in run.variables if not (_SELECTOR.fullmatch(name) or _REPLACED.fullmatch(name)))
        variables = {name: run.variables[name] for name in kept if not name.endswith(elsewhere)}
        settings: dict[str, Any] = {}
        if platform.os == "linux":
            image = options.image(own) if options.states_an_image(own) else cibuildwheel.image_for(floor, own)
            settings = {"image": image} if image and image != self._in_files["linux"].image(own) else {}
        elif floor and _DEPLOYMENT_TARGET not in options.get("environment", own):
            target = ".".join(map(str, floor))
            variables = ({_DEPLOYMENT_TARGET: target} if target != platform.oldest_macos else {}) | variables
        for name in (name for name in _ONLY_UNDER_CIBUILDWHEEL if options.get(name, own)):
            self.left[f"{name}: it applies only under cibuildwheel, and not to smoke tests"] = None
        return settings | ({"environment": variables} if variables else {})

    def smoke_tests(self, build: Build) -> Iterator[dict[str, Any]]:
        """Yield a wheel's test commands as smoke tests, unless one of them needs a shell."""
        options = self._run_of(build)[1]
        own = identifier_of(*build)
        stated = options.get("test-command", own) if options.tests(own) else ""
        needs = {key: words for key in ("requires", "extras", "groups") if (words := options.words(f"test-{key}", own))}
        if "requires" in needs:
            # A smoke test takes "-r FILE" as one requirement.
            needs["requires"] = re.sub(r"(?m)^-r\n", "-r ", "\n".join(needs["requires"])).splitlines()
        sources = options.words("test-sources", own)
        tests = [{"run": _with_project_paths(part.strip(), sources), **needs} for part in stated.split("&&") if stated]
        if all(map(_is_valid, tests)):
            yield from tests
        else:
            self.left[f"test-command: it needs a shell, and smoke tests have none: {' '.join(stated.split())}"] = None


def floor_of(cell: Cell, folder: Path) -> tuple[int, ...]:
    """Return the glibc of the image that builds a cell, or its macOS deployment target, or () if that is unknown."""
    options = ProjectOptions(cell.target.os, folder, cell.environment)
    if cell.target.os == "linux":
        return cibuildwheel.glibc_of(cell.image or options.image(identifier(cell)))
    target = cell.environment.get(_DEPLOYMENT_TARGET) or options.variable(_DEPLOYMENT_TARGET, identifier(cell))
    floor = tuple(map(int, re.findall(r"\d+", target or cell.target.oldest_macos or "")[:2]))
    # cibuildwheel raises a target that is older than the first Mac with an Arm processor.
    return max(floor, (11, 0)) if cell.platform == "macos-arm64" else floor


def _is_among(platform: Platform, arches: set[str], runner: str) -> bool:
    """Return whether cibuildwheel's `archs` select a platform. What "auto" means depends on the runner's label."""
    own = "x86" if platform.name == "windows-x86" else platform.cibuildwheel_id.partition("_")[2]
    if re.search(_SYSTEM_OF_A_RUNNER[platform.built_on], runner, re.I):
        native = {"aarch64"} if _ARM_RUNNER.search(runner) else {"x86_64"}
    else:
        native = {"x86_64"} if platform.os == "windows" else {"x86_64", "aarch64"}
    words = {own, "all"}
    if platform.arch in (*native, "wasm32"):
        words |= {"auto", "auto64", "native"}
    elif any(map(platform.runs_on, native)) and platform.arch != "universal2":
        words |= {"auto", "auto32"} if platform.os == "windows" else {"auto32"}
    return not words.isdisjoint(arches)


def _with_project_paths(command: str, sources: list[str]) -> str:
    """Rewrite a cibuildwheel test command so that it finds its test sources under {project}.

    cibuildwheel copies the test sources to the folder where the command starts, so the original paths are relative.
    Its {package} becomes {project} too, and a pytest command that names no path is given {project}.
    """
    result = command.replace("{package}", "{project}")
    for source in (source.removeprefix("./").rstrip("/") for source in sources):
        result = re.sub(rf"(?<=\s)(\./)?(?={re.escape(source)}(/|\s|$))", "{project}/", result)
    return f"{result} {{project}}" if sources and re.fullmatch(r".*pytest( -\S+)*", result) else result


def _is_valid(test: dict[str, Any]) -> bool:
    try:
        SmokeTest.model_validate(test)
    except ValidationError:
        return False
    return not _NEEDS_A_SHELL.search(test["run"])
