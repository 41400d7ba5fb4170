"""The options with which cibuildwheel builds a cell.

cibuildwheel's variables replace the project's own settings. So it is first asked what the project's settings come to
for this cell, and ours are appended to its answer.
"""

import dataclasses
import re
import shlex
from collections.abc import Mapping
from pathlib import PurePath, PurePosixPath
from typing import cast

from cibuildwheel import errors, options
from cibuildwheel.oci_container import OCIContainerEngineConfig
from cibuildwheel.typing import PlatformName

from shipway import files
from shipway.builders import compiler_cache, cuda, flags, native_toolchain, prefix
from shipway.builders.backends.recipe import Recipe, Request
from shipway.builders.backends.recipes import backend_named, recipe_for
from shipway.builders.cibuildwheel import containers, in_container
from shipway.builders.cibuildwheel.identifiers import identifier
from shipway.builders.exclusions import repair_options
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.host import msvc
from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.platforms import Platform
from shipway.pipeline.pythons import is_pypy

# These choose what to build, and the cell has already chosen.
_SELECTORS = re.compile(r"CIBW_(BUILD|SKIP|PLATFORM|ARCHS(_\w+)?|OUTPUT_DIR)")
_REPAIR_TOOLS = re.compile(r"\b(auditwheel(?: -v+)? repair|delvewheel repair|delocate-wheel)\b")
_OWN_WHEELS = ".shipway-wheels"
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
        options.CommandLineArguments.defaults(), package_dir=job.backend_folder, only=identifier(job.cell)
    )
    return options.Options(cast(PlatformName, job.cell.target.os), arguments, environment)


def _image_option(platform: Platform, is_pypy: bool) -> str:
    kind = "pypy_" if is_pypy else ""
    return f"{platform.cibuildwheel_id.replace('_', f'-{kind}', 1)}-image"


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
                reader.get(_image_option(platform, is_pypy(job.cell.python))) if platform.os == "linux" else None,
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
    request = Request(job.cell, job.release.configuration, with_msvc, build_folder)
    recipe = recipe_for(job.backend, request).then(_own_wheels(job))
    assignments = [own.environment]
    if own.image:
        recipe = recipe.then(_with_prefix(in_container.PREFIX if job.prefix else None, request))
        container, caching, wrapped = _container(job, own, own.image)
        environment |= _container_options(job, own, container)
        assignments += [container.assignments, _assignments(job, recipe.then(caching), platform), wrapped]
        job.record_tools({"image": container.image})
    else:
        recipe = recipe.then(_with_prefix(job.prefix, request)).then(cuda.recipe(job.cell, job.sources, job.log))
        wraps_compilers = backend_named(job.backend).reads_only_cc and not with_msvc
        recipe = recipe.then(compiler_cache.for_this_machine(job, environment | own_compiler, wraps_compilers))
        assignments.append(_assignments(job, recipe, platform))
    job.note(recipe.notes)
    system = platform.os.upper()
    environment[f"CIBW_ENVIRONMENT_{system}"] = " ".join(filter(None, assignments))
    environment[f"CIBW_CONFIG_SETTINGS_{system}"] = _TABLE.format_table(_merged(own.config_settings, recipe))
    if (repair := _repair_command(job, platform, own.repair)) != own.repair:
        environment[f"CIBW_REPAIR_WHEEL_COMMAND_{system}"] = repair
    return environment


def _with_prefix(folder: PurePath | None, request: Request) -> Recipe:
    return prefix.for_building(folder, request).then(prefix.for_running(folder, request.cell.target.os))


def _own_wheels(job: Job[PlatformWheelCell]) -> Recipe:
    """They travel with the sources. A constraint keeps a namesake on the index from taking their place."""
    if not job.wheels:
        return Recipe()
    folder = job.staged_root / _OWN_WHEELS
    seen = PurePosixPath("/project", _OWN_WHEELS) if job.cell.target.os == "linux" else folder
    for wheel in job.wheels:
        files.copy(wheel, folder / wheel.name)
    lines = (f"{wheel.name.partition('-')[0]} @ {(seen / wheel.name).as_uri()}\n" for wheel in job.wheels)
    files.write_text(folder / "constraints.txt", "".join(lines))
    names = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT")
    return Recipe(flags={name: [(seen / "constraints.txt").as_uri()] for name in names})


def _container(job: Job[PlatformWheelCell], own: _OwnSettings, image: str) -> tuple[containers.Container, Recipe, str]:
    """With the compiler cache's recipe and assignments. The project's before-all installs what the steps may need."""
    container = containers.choose(job, job.cell.target, image)
    step_volumes, steps = in_container.steps(job)
    cache_volumes, caching, wrapped = in_container.compiler_cache_for(job)
    commands = [container.before_all, own.before_all, steps] if container.before_all or steps else []
    volumes = (*container.volumes, *step_volumes, *cache_volumes)
    return (
        dataclasses.replace(container, volumes=volumes, before_all=" && ".join(filter(None, commands))),
        caching,
        wrapped,
    )


def _container_options(
    job: Job[PlatformWheelCell], own: _OwnSettings, container: containers.Container
) -> dict[str, str]:
    variables = {}
    if container.image != own.image:
        option = _image_option(job.cell.target, is_pypy(job.cell.python))
        variables[f"CIBW_{option.replace('-', '_').upper()}"] = container.image
    if container.volumes:
        arguments = shlex.join([*own.engine.create_args, *(f"--volume={volume}" for volume in container.volumes)])
        variables["CIBW_CONTAINER_ENGINE_LINUX"] = (
            f"{own.engine.name}; create_args: {arguments}; disable_host_mount: {own.engine.disable_host_mount}"
        )
    if container.before_all:
        variables["CIBW_BEFORE_ALL_LINUX"] = container.before_all
    return variables


def _repair_command(job: Job[PlatformWheelCell], platform: Platform, own: str) -> str:
    arguments = repair_options(job)
    if platform.os == "windows" and "--add-path" not in own:
        # delvewheel looks for a DLL on PATH, even if the wheel holds it.
        arguments.append("--ignore-existing")
    # What delvewheel is given needs no quotes.
    words = " ".join(arguments) if platform.os == "windows" else shlex.join(arguments)
    start = ""
    if job.prefix and platform.os == "macos":
        # macOS keeps this variable from the shell that runs the command.
        start = f"DYLD_LIBRARY_PATH={shlex.quote(':'.join(prefix.library_folders(job.prefix)))}"
    return _REPAIR_TOOLS.sub(lambda tool: f"{start} {tool[0]} {words}".strip(), own)


def _assignments(job: Job[PlatformWheelCell], recipe: Recipe, platform: Platform) -> str:
    """cibuildwheel evaluates these as a shell would, so every value is quoted."""
    values = flags.without_conflicts(job.cell.environment) | recipe.variables
    fixed = [f"{name}={_literal(value)}" for name, value in values.items()]
    joined = {name: flags.join(name, words, platform.os == "windows") for name, words in recipe.flags.items()}
    appended = [f'{name}="${name} "{_literal(text)}' for name, text in joined.items()]
    separator = ";" if platform.os == "windows" else ":"
    paths = [
        f'{name}={_literal(separator.join(folders) + separator)}"${name}"' for name, folders in recipe.paths.items()
    ]
    return " ".join([*fixed, *appended, *paths])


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
