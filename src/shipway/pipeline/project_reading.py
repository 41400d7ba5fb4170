"""Read what a Python project says about itself, without running anything."""

import ast
import configparser
import re
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from shipway.errors import UsageError
from shipway.pipeline.backends import BACKENDS, backend_named
from shipway.pipeline.project import Project, ProjectFiles, lookup, read_toml


class UnnamedProjectError(UsageError):
    """The project's name is not stated plainly in any file, and only running its setup.py would tell it."""


def read_project(folder: Path, stated_name: str | None = None) -> Project:
    """Read a Python project's name, version, backend and ABI from its files, without running any of them.

    `stated_name` is the pipeline's `name`, which counts unless [project] has one.
    """
    pyproject = read_toml(folder / "pyproject.toml")
    setup_cfg = _read_setup_cfg(folder / "setup.cfg")
    setup_call = _read_setup_call(folder / "setup.py")
    name = (
        lookup(pyproject, "project", "name")
        or stated_name
        or setup_call.get("name")
        or lookup(setup_cfg, "metadata", "name")
        or lookup(pyproject, "tool", "poetry", "name")
        or _name_in_sdist(folder / "PKG-INFO")
    )
    if not isinstance(name, str):
        raise UnnamedProjectError(
            f'{folder}: no file states the name of the project plainly. Set "name" in the pipeline'
        )
    version = lookup(pyproject, "project", "version")
    try:
        version = None if version is None else str(Version(str(version)))
    except InvalidVersion:
        raise UsageError(f'{folder / "pyproject.toml"}: "{version}" is not a valid version') from None
    backend = _backend(pyproject)
    files = ProjectFiles(folder, pyproject, setup_cfg, setup_call)
    abi = backend_named(backend).abi(files)
    return Project(name, version, backend, abi)


def discovers_top_level_packages(folder: Path) -> bool:
    """Return whether the project relies on setuptools' flat-layout discovery, which takes folders for packages."""
    pyproject = read_toml(folder / "pyproject.toml")
    if not backend_named(_backend(pyproject)).discovers_packages or (folder / "src").is_dir():
        return False
    script = (folder / "setup.py").read_bytes() if (folder / "setup.py").is_file() else b""
    stated = [
        *(lookup(pyproject, "tool", "setuptools") or ()),
        *_read_setup_cfg(folder / "setup.cfg").get("options", ()),
        *(word.decode() for word in re.findall(rb"""(\w+)["']?\]?\s*[=:]""", script)),
    ]
    # Extensions turn discovery off too, unless the metadata is in pyproject.toml.
    ending = {"packages", "py_modules", "package_dir"}
    if "project" not in pyproject:
        ending.add("ext_modules")
    return ending.isdisjoint(name.replace("-", "_") for name in stated)


def _backend(pyproject: dict[str, Any]) -> str:
    """Return shipway's name for a project's build backend, or its `build-backend` value if shipway does not know it."""
    module = str(lookup(pyproject, "build-system", "build-backend") or "setuptools.build_meta")
    if known := next((name for name, backend in BACKENDS.items() if module in backend.modules), None):
        return known
    if not lookup(pyproject, "build-system", "backend-path"):
        return module
    # A backend inside the project is a thin wrapper around one that it requires.
    try:
        required = {Requirement(text).name.lower() for text in lookup(pyproject, "build-system", "requires") or ()}
    except InvalidRequirement:
        return module
    return next((name for name in sorted(BACKENDS) if name in required and BACKENDS[name].modules), module)


def _read_setup_cfg(file: Path) -> dict[str, dict[str, str]]:
    """Return the sections of a setup.cfg, with "-" in keys turned into "_". A missing file has no settings."""
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read(file, encoding="utf-8-sig")
    except (configparser.Error, ValueError) as error:
        raise UsageError(f"{file}: cannot be read: {error}") from error
    return {name: {key.replace("-", "_"): value for key, value in section.items()} for name, section in parser.items()}


def _read_setup_call(file: Path) -> dict[str, Any]:
    """Return the keyword arguments of setup() in a setup.py that are literals, or names bound to literals."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes()))) if file.is_file() else []
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{file}: cannot be read: {error}") from error
    bound = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    arguments = {}
    for call in nodes:
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("setup"):
            for keyword in call.keywords:
                try:
                    arguments[str(keyword.arg)] = ast.literal_eval(bound.get(ast.unparse(keyword.value), keyword.value))
                except (ValueError, TypeError):
                    continue
    return arguments


def _name_in_sdist(file: Path) -> str | None:
    found = re.search(rb"^Name: *([\w.-]+)", file.read_bytes(), re.MULTILINE) if file.is_file() else None
    return found[1].decode() if found else None
