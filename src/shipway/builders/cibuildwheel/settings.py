"""Translate a BuildSpec into cibuildwheel's options.

cibuildwheel's variables replace the project's own settings. So it is first asked what the project's settings come to
for this cell, and ours are appended to its answer.
"""

import dataclasses
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from cibuildwheel import errors, options
from cibuildwheel.environment import EnvironmentParseError, parse_environment
from cibuildwheel.oci_container import OCIContainerEngineConfig
from cibuildwheel.typing import PlatformName

from shipway.builders.cibuildwheel.identifiers import identifier
from shipway.builders.job import Request
from shipway.builders.repair_options import repair_options
from shipway.errors import BuildError
from shipway.host.environment import inherited_environment
from shipway.pipeline import flags
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.pythons import is_pypy
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec

# These choose what to build, and the cell has already chosen.
_SELECTORS = re.compile(r"CIBW_(BUILD|SKIP|PLATFORM|ARCHS(_\w+)?|OUTPUT_DIR)")
_REPAIR_TOOLS = re.compile(r"\b(auditwheel(?: -v+)? repair|delvewheel repair|delocate-wheel)\b")
_COMPILER_CHOICES = ("CC", "CXX", "MACOSX_DEPLOYMENT_TARGET")
_TABLE = options.ShlexTableFormat(default_value="")
_FORMATS: dict[str, options.OptionFormat] = {
    "environment": options.EnvironmentFormat(),
    "config-settings": _TABLE,
    "container-engine": options.ShlexTableFormat(sep="; ", pair_sep=":", allow_merge=False),
    **dict.fromkeys(("before-all", "before-build", "repair-wheel-command"), options.ListFormat(sep=" && ")),
}


def read_options(cell: Cell, folder: Path, environment: Mapping[str, str]) -> options.Options:
    """Return cibuildwheel's options for the cell, from the project in `folder` and from the environment."""
    arguments = dataclasses.replace(options.CommandLineArguments.defaults(), package_dir=folder, only=identifier(cell))
    return options.Options(cast(PlatformName, cell.target.os), arguments, environment)


def of_the_project(spec: BuildSpec, request: Request) -> dict[str, str]:
    """Return the values that the project's own cibuildwheel settings have for the cell, by option name."""
    cell = request.cell.as_built()
    folder = request.sources.root / spec.subfolder / backend_named(cell.backend(request.release)).folder
    try:
        reader = read_options(cell, folder, _inherited(spec)).reader
        with reader.identifier(identifier(cell)):
            own = {name: reader.get(name, option_format=form) for name, form in _FORMATS.items()}
            own["image"] = reader.get(_image_option(cell)) if spec.in_container else ""
        OCIContainerEngineConfig.from_config_string(own["container-engine"])
        parse_environment(own["environment"])
    except (errors.FatalError, options.OptionsReaderError, EnvironmentParseError, ValueError) as error:
        raise BuildError(f"the project's cibuildwheel settings cannot be read: {error}") from error
    return own


def compiler_choices(own: Mapping[str, str], spec: BuildSpec) -> dict[str, str]:
    """Return the compilers and the deployment target that the project sets, unless the pipeline sets them too."""
    assigned = (a for a in parse_environment(own["environment"]).assignments if a.name in _COMPILER_CHOICES)
    # A value that a command computes is known only inside cibuildwheel.
    values = {a.name: a.evaluated_value(environment=spec.variables, executor=lambda *_: "\0") for a in assigned}
    return {name: value for name, value in values.items() if "\0" not in value and name not in spec.cell.environment}


def engine_of(spec: BuildSpec) -> OCIContainerEngineConfig:
    """Return the container engine, Docker or Podman, that the project's cibuildwheel settings choose."""
    return OCIContainerEngineConfig.from_config_string(spec.toolchain.settings["container-engine"])


def environment_for(
    spec: BuildSpec, create_arguments: Sequence[str] = (), before_all: str = "", before_build: str = ""
) -> dict[str, str]:
    """Return the environment variables with which cibuildwheel is started, including the CIBW_* options.

    In a container, the commands `before_all` and `before_build` run after the project's own.
    """
    own = spec.toolchain.settings
    container = spec.toolchain.container
    stated = Recipe(variables=flags.without_conflicts(spec.cell.environment))
    changed = {
        "environment": f"{own['environment']} {assignments(spec, stated.then(spec.whole_recipe))}".strip(),
        "config-settings": _TABLE.format_table(_merged(_TABLE.parse_table(own["config-settings"]), spec.recipe)),
        "repair-wheel-command": _repair_command(spec, own["repair-wheel-command"]),
    }
    if spec.against:
        # pip reads the variable that adds the `build-against` wheels to the build environment, and uv does not.
        changed["build-frontend"] = "build"
    image = {}
    if container:
        engine = engine_of(spec)
        arguments = shlex.join(
            [
                *engine.create_args,
                *(f"--volume={v}" for v in (*container.volumes, *spec.caching.volumes)),
                *create_arguments,
            ]
        )
        host_mount = f"disable_host_mount: {engine.disable_host_mount}"
        changed |= {
            "container-engine": f"{engine.name}; create_args: {arguments}; {host_mount}",
            # The project's before-all installs what the steps may need.
            "before-all": " && ".join(filter(None, [*container.setup, own["before-all"], before_all])),
            "before-build": " && ".join(filter(None, [own["before-build"], before_build])),
        }
        image = {_variable(_image_option(spec.cell)): container.image}
    for_this_system = {_variable(f"{name}-{spec.cell.target.os}"): value for name, value in changed.items()}
    return _inherited(spec) | image | for_this_system


def assignments(spec: BuildSpec, recipe: Recipe) -> str:
    """Return a recipe's environment variables as quoted NAME=value words.

    Both a shell and cibuildwheel can evaluate them.
    """
    windows = spec.cell.target.os == "windows"
    separator = ";" if windows else ":"
    words = [f"{name}={_literal(value)}" for name, value in recipe.variables.items()]
    words += [f'{name}="${name} "{_literal(flags.join(name, new, windows))}' for name, new in recipe.flags.items()]
    words += [f'{name}={_literal(separator.join([*new, ""]))}"${name}"' for name, new in recipe.paths.items()]
    for name, usual in recipe.compilers.items():
        if spec.in_container:
            # cibuildwheel's own evaluator does not support ${NAME:-default}, so a shell expands it.
            words.append(f"""{name}="$(sh -c 'echo {recipe.launcher} ${{{name}:-{usual}}}')\"""")
        else:
            words.append(f"{name}={_literal(recipe.applied_to(spec.base_environment)[name])}")
    return " ".join(words)


def _inherited(spec: BuildSpec) -> dict[str, str]:
    """Return the environment to start cibuildwheel from, without the CIBW_* variables that select what to build."""
    environment = inherited_environment() | spec.base_environment
    return {name: value for name, value in environment.items() if not _SELECTORS.fullmatch(name)}


def _variable(option: str) -> str:
    """Return the name of the CIBW_* environment variable for a cibuildwheel option."""
    return f"CIBW_{option.replace('-', '_').upper()}"


def _image_option(cell: Cell) -> str:
    """Return the name of the cibuildwheel option that sets the cell's image, such as manylinux-x86_64-image."""
    kind = "pypy_" if is_pypy(str(cell.python)) else ""
    return f"{cell.target.cibuildwheel_id.replace('_', f'-{kind}', 1)}-image"


def _repair_command(spec: BuildSpec, own: str) -> str:
    """Return the project's repair command, `own`, with shipway's options inserted after the repair tool's name."""
    arguments = repair_options(spec)
    system = spec.cell.target.os
    if system == "windows" and "--add-path" not in own:
        # delvewheel looks for a DLL on PATH, even if the wheel holds it.
        arguments.append("--ignore-existing")
    # The arguments for delvewheel never need quotes.
    words = " ".join(arguments) if system == "windows" else shlex.join(arguments)
    start = ""
    if folders := spec.recipe.paths.get("DYLD_LIBRARY_PATH"):
        # macOS strips this variable from the shell that runs the command, so the command sets it again.
        start = f"DYLD_LIBRARY_PATH={shlex.quote(':'.join(folders))}"
    return _REPAIR_TOOLS.sub(lambda tool: f"{start} {tool[0]} {words}".strip(), own)


def _literal(value: str) -> str:
    """Return a value escaped with backslashes, so that a shell reads it as one literal word."""
    return (
        "".join(f"\\{character}" if not re.fullmatch(r"[\w./=,:+-]", character) else character for character in value)
        or '""'
    )


def _merged(own: Mapping[str, object], recipe: Recipe) -> dict[str, list[str]]:
    """Return the project's config-settings merged with the recipe's.

    The recipe's values extend the lists of arguments, and replace any other setting.
    """
    merged = {key: list(value) if isinstance(value, list) else [str(value)] for key, value in own.items()}
    for key, values in recipe.config_settings.items():
        # The *-args settings are lists of arguments, in which the last wins. Any other setting has one value.
        merged[key] = [*(merged.get(key, []) if key.endswith("-args") and key != "build-args" else []), *values]
    return merged
