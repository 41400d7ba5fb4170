"""The options with which cibuildwheel builds a cell.

cibuildwheel's variables replace the project's own settings. So it is first asked what the project's settings come to
for this cell, and ours are appended to its answer.
"""

import dataclasses
import re
import shlex
from collections.abc import Mapping
from typing import cast

from cibuildwheel import errors, options
from cibuildwheel.oci_container import OCIContainerEngineConfig
from cibuildwheel.typing import PlatformName

from shipway.builders import flags, native_toolchain
from shipway.builders.backends.recipe import Recipe, Request
from shipway.builders.backends.recipes import recipe_for
from shipway.builders.cibuildwheel import containers
from shipway.builders.cibuildwheel.identifiers import identifier
from shipway.builders.exclusions import repair_options
from shipway.builders.job import Job
from shipway.builders.local import nvcc_recipe
from shipway.errors import BuildError
from shipway.host import msvc
from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.platforms import Platform

# These choose what to build, and the cell has already chosen.
_SELECTORS = re.compile(r"CIBW_(BUILD|SKIP|PLATFORM|ARCHS(_\w+)?|OUTPUT_DIR)")
_REPAIR_TOOLS = re.compile(r"\b(auditwheel(?: -v+)? repair|delvewheel repair|delocate-wheel)\b")
_TABLE = options.ShlexTableFormat(default_value="")
_ENGINE = options.ShlexTableFormat(sep="; ", pair_sep=":", allow_merge=False)


@dataclasses.dataclass(frozen=True)
class _OwnSettings:
    """What the project's own settings come to for one cell."""

    environment: str
    config_settings: Mapping[str, object]
    repair: str
    before_all: str
    engine: OCIContainerEngineConfig
    image: str | None


def resolve(job: Job[PlatformWheelCell], environment: Mapping[str, str]) -> options.Options:
    arguments = dataclasses.replace(
        options.CommandLineArguments.defaults(), package_dir=job.project, only=identifier(job.cell)
    )
    return options.Options(cast(PlatformName, job.cell.target.os), arguments, environment)


def _image_option(platform: Platform) -> str:
    return f"{platform.cibuildwheel_id.replace('_', '-', 1)}-image"


def _own_settings(job: Job[PlatformWheelCell], platform: Platform, environment: Mapping[str, str]) -> _OwnSettings:
    commands = options.ListFormat(sep=" && ")
    try:
        resolved = resolve(job, environment)
        reader = resolved.reader
        with reader.identifier(identifier(job.cell)):
            return _OwnSettings(
                reader.get("environment", option_format=options.EnvironmentFormat()),
                _TABLE.parse_table(reader.get("config-settings", option_format=_TABLE)),
                reader.get("repair-wheel-command", option_format=commands),
                reader.get("before-all", option_format=commands),
                OCIContainerEngineConfig.from_config_string(reader.get("container-engine", option_format=_ENGINE)),
                reader.get(_image_option(platform)) if platform.os == "linux" else None,
            )
    except (errors.FatalError, options.OptionsReaderError, ValueError) as error:
        raise BuildError(f"the project's cibuildwheel settings cannot be read: {error}") from error


def environment_for(job: Job[PlatformWheelCell]) -> dict[str, str]:
    """The variables with which cibuildwheel is started."""
    platform = job.cell.target
    environment = {name: value for name, value in job.environment().items() if not _SELECTORS.fullmatch(name)}
    own = _own_settings(job, platform, environment)
    own_compiler = dict(re.findall(r"""(?:^|\s)(CC)=("[^"]*"|'[^']*'|\S+)""", own.environment))
    with_msvc = platform.os == "windows" and msvc.is_chosen(environment | own_compiler | job.cell.environment)
    if with_msvc:
        environment = native_toolchain.for_windows(job, environment)
    build_folder = "/tmp/shipway-build" if platform.os == "linux" else str(job.work / "build")
    recipe = recipe_for(
        job.release.project.backend, Request(job.cell, job.release.configuration, with_msvc, build_folder)
    )
    if platform.os == "windows":
        recipe = recipe.then(nvcc_recipe(job.cell))
    job.note(recipe.notes)
    assignments = [own.environment]
    if own.image:
        container = containers.choose(job, platform, own.image)
        environment |= _container_options(platform, own, container)
        assignments.append(container.assignments)
        job.record_tools({"image": container.image})
    system = platform.os.upper()
    assignments.append(_assignments(job, recipe, platform))
    environment[f"CIBW_ENVIRONMENT_{system}"] = " ".join(filter(None, assignments))
    environment[f"CIBW_CONFIG_SETTINGS_{system}"] = _TABLE.format_table(_merged(own.config_settings, recipe))
    if (repair := _repair_command(job, platform, own.repair)) != own.repair:
        environment[f"CIBW_REPAIR_WHEEL_COMMAND_{system}"] = repair
    return environment


def _container_options(platform: Platform, own: _OwnSettings, container: containers.Container) -> dict[str, str]:
    variables = {}
    if container.image != own.image:
        variables[f"CIBW_{_image_option(platform).replace('-', '_').upper()}"] = container.image
    if container.volume:
        arguments = shlex.join([*own.engine.create_args, f"--volume={container.volume}"])
        variables["CIBW_CONTAINER_ENGINE_LINUX"] = (
            f"{own.engine.name}; create_args: {arguments}; disable_host_mount: {own.engine.disable_host_mount}"
        )
    if container.before_all:
        variables["CIBW_BEFORE_ALL_LINUX"] = " && ".join(filter(None, (container.before_all, own.before_all)))
    return variables


def _repair_command(job: Job[PlatformWheelCell], platform: Platform, own: str) -> str:
    arguments = repair_options(job)
    if platform.os == "windows" and "--add-path" not in own:
        # delvewheel looks for a DLL on PATH, even if the wheel holds it.
        arguments.append("--ignore-existing")
    # What delvewheel is given needs no quotes.
    words = " ".join(arguments) if platform.os == "windows" else shlex.join(arguments)
    return _REPAIR_TOOLS.sub(lambda tool: f"{tool[0]} {words}".strip(), own)


def _assignments(job: Job[PlatformWheelCell], recipe: Recipe, platform: Platform) -> str:
    """cibuildwheel evaluates these as a shell would, so every value is quoted."""
    values = flags.without_conflicts(job.cell.environment) | recipe.variables
    fixed = [f"{name}={_literal(value)}" for name, value in values.items()]
    joined = {name: flags.join(name, words, platform.os == "windows") for name, words in recipe.flags.items()}
    appended = [f'{name}="${name} "{_literal(text)}' for name, text in joined.items()]
    return " ".join([*fixed, *appended])


def _literal(value: str) -> str:
    return (
        "".join(f"\\{character}" if not re.fullmatch(r"[\w./=,:+-]", character) else character for character in value)
        or '""'
    )


def _merged(own: Mapping[str, object], recipe: Recipe) -> dict[str, list[str]]:
    merged = {key: list(value) if isinstance(value, list) else [str(value)] for key, value in own.items()}
    for key, values in recipe.config_settings.items():
        # These are lists of arguments, in which the last wins. Any other setting has one value.
        merged[key] = [*(merged.get(key, []) if key.endswith("-args") and key != "build-args" else []), *values]
    return merged
