"""Carry a project's [tool.cibuildwheel] matrix and tests over to a pipeline, and list what cannot be carried over."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from shipway.builders.cibuildwheel.identifiers import pythons_for
from shipway.errors import UsageError
from shipway.internals import cibuildwheel
from shipway.pipeline import pythons
from shipway.pipeline.model.checks import SmokeTest
from shipway.pipeline.platforms import OS_TITLES, PLATFORMS, Platform
from shipway.pipeline.project_files import lookup, read_toml

# cibuildwheel's `auto` means these architectures on the hosted runners that projects usually take.
_AUTOMATIC = {"linux": {"x86_64", "aarch64"}, "windows": {"amd64", "x86"}, "macos": {"x86_64", "arm64"}}
_32_BIT = {"x86", "i686", "armv7l"}
_NEEDS = {"test-requires": "requires", "test-extras": "extras", "test-groups": "groups"}
_CARRIED = {"build", "skip", "enable", "archs", "build-verbosity", "test-command", "test-sources", *_NEEDS}
_NEEDS_A_SHELL = re.compile(r"[$%`]|^(cd|export|set|source) |^\w+=|\{wheel\}")


@dataclass(frozen=True)
class Carried:
    """The pipeline settings that were translated from a project's [tool.cibuildwheel]."""

    pythons: list[str]
    platforms: list[str]
    excluded: dict[str, list[str]]
    """The platforms that each Python is not built for."""
    smoke: list[dict[str, Any]]
    left: list[str]
    """A message for each setting that was not carried over."""


def carry_over(folder: Path) -> Carried | None:
    """Translate [tool.cibuildwheel] in a project's pyproject.toml into pipeline settings, or return None if absent."""
    if (table := lookup(read_toml(folder / "pyproject.toml"), "tool", "cibuildwheel")) is None:
        return None
    cells = list(_matrix(folder, table))
    versions = sorted({python for _, python in cells}, key=pythons.order)
    platforms = list(dict.fromkeys(platform for platform, _ in cells))
    lacking = {python: [name for name in platforms if (name, python) not in cells] for python in versions}
    smoke, unread = _smoke_tests(table, {PLATFORMS[name].os for name in platforms})
    left = [*_unmatched_patterns(table, cells), *unread, *_other_settings(table)]
    return Carried(versions, platforms, {python: names for python, names in lacking.items() if names}, smoke, left)


def _setting(table: dict[str, Any], system: str, key: str) -> Any:
    """Return a cibuildwheel setting from the operating system's own table, or else from the top level."""
    own = lookup(table, system, key)
    return table.get(key) if own is None else own


def _words(value: Any) -> list[str]:
    """Return a setting as a list of strings: a list's items, a table's keys, or a string split at whitespace."""
    if isinstance(value, list | dict):
        return list(map(str, value))
    return str(value or "").split()


def _identifier(platform: str, python: str) -> str:
    """Return cibuildwheel's build identifier for a platform and a Python, such as cp312-manylinux_x86_64."""
    return f"{pythons.tag_of(python)}-{PLATFORMS[platform].cibuildwheel_id}"


def _matrix(folder: Path, table: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each pair of platform and Python that the project's cibuildwheel settings select."""
    for system in OS_TITLES:
        stated = {key: _words(_setting(table, system, key)) for key in ("build", "skip", "enable")}
        try:
            selected = cibuildwheel.selector(system, folder, stated)
        except ValueError as error:
            raise UsageError(f"{folder / 'pyproject.toml'}: cibuildwheel refuses its settings: {error}") from None
        arches = {word.lower() for word in _words(_setting(table, system, "archs"))} or {"auto"}
        for name, platform in PLATFORMS.items():
            if platform.os == system and _is_among(platform, arches):
                yield from ((name, python) for python in pythons_for(name) if selected(_identifier(name, python)))


def _is_among(platform: Platform, arches: set[str]) -> bool:
    """Return whether cibuildwheel's `archs` values, including words such as auto and all, select this platform."""
    own = "x86" if platform.name == "windows-x86" else platform.cibuildwheel_id.partition("_")[2]
    words = {own, "all"}
    if own in _AUTOMATIC[platform.os]:
        words |= {"auto"} if own in _32_BIT else {"auto", "auto64", "native"}
    if own in _32_BIT:
        words.add("auto32")
    return not words.isdisjoint(arches)


def _unmatched_patterns(table: dict[str, Any], cells: list[tuple[str, str]]) -> Iterator[str]:
    """Yield a message for each pattern in cibuildwheel's `build` that matches none of the (platform, Python) cells."""
    for pattern in _words(table.get("build")):
        if not any(cibuildwheel.pattern_matches(pattern, _identifier(*cell)) for cell in cells):
            yield f'build = "{pattern}": with these settings, cibuildwheel builds no such Linux, Windows or macOS wheel'


def _smoke_tests(table: dict[str, Any], systems: set[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """Translate cibuildwheel's test commands into smoke tests.

    Return the tests, and a message for each command that cannot be a smoke test because it needs a shell.
    """
    tests: dict[str, tuple[dict[str, Any], list[str]]] = {}
    unread = []
    for system in (system for system in OS_TITLES if system in systems):
        stated = _setting(table, system, "test-command") or []
        commands = [
            part.strip() for line in ([stated] if isinstance(stated, str) else stated) for part in line.split("&&")
        ]
        needs = {name: words for key, name in _NEEDS.items() if (words := _words(_setting(table, system, key)))}
        sources = _words(_setting(table, system, "test-sources"))
        own = [{"run": _with_project_paths(command, sources), **needs} for command in commands]
        if not all(map(_is_valid, own)):
            unread.append(f"test-command: it needs a shell, and smoke tests have none: {' && '.join(commands)}")
            continue
        for test in own:
            tests.setdefault(str(test), (test, []))[1].extend(
                ["linux-*", "musllinux-*"] if system == "linux" else [f"{system}-*"]
            )
    everywhere = len(systems) + ("linux" in systems)
    smoke = [test if len(where) == everywhere else test | {"platform": where} for test, where in tests.values()]
    return smoke, list(dict.fromkeys(unread))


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
    """Return whether these settings make a valid smoke test whose command needs no shell."""
    try:
        SmokeTest.model_validate(test)
    except ValidationError:
        return False
    return not _NEEDS_A_SHELL.search(test["run"])


def _other_settings(table: dict[str, Any]) -> Iterator[str]:
    """Yield a message for each cibuildwheel setting that is not carried over, saying what becomes of it."""
    names = [key for key in table if key not in _CARRIED and key not in OS_TITLES]
    names += [f"{system}.{key}" for system in OS_TITLES for key in table.get(system, ()) if key not in _CARRIED]
    for name in names:
        if name in ("android", "ios", "pyodide"):
            yield f"{name}: shipway does not build for it"
        elif name.endswith(("before-all", "before-build")):
            yield f'{name}: only cibuildwheel runs it. If it builds a library, move it to "before"'
        else:
            yield f"{name}: it applies only to the wheels that cibuildwheel builds, and not to smoke tests"


def settings_in_workflows(folder: Path) -> Iterator[str]:
    """Yield a message for each GitHub workflow that mentions CIBW_ variables, which `init` does not carry over."""
    for file in sorted(folder.glob(".github/workflows/*.y*ml")):
        if names := sorted(set(re.findall(r"\bCIBW_\w+", file.read_text(encoding="utf-8", errors="replace")))):
            yield f"{', '.join(names)}, in {file.relative_to(folder).as_posix()}: init reads only pyproject.toml"
