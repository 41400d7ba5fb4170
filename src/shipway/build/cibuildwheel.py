"""The cibuildwheel builder: containers on Linux, and the native compilers on Windows and macOS.

cibuildwheel's variables replace the project's own settings. So it is first asked what the project's settings come to
for this cell, and ours are appended to its answer.
"""

import dataclasses
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from cibuildwheel import errors, options
from cibuildwheel.typing import PlatformName

from shipway.build import flags, tools
from shipway.build.backends import recipe_for
from shipway.build.backends.recipe import Recipe, Request
from shipway.build.job import Job
from shipway.build.repair import exclusion_arguments
from shipway.errors import BuildError
from shipway.pipeline.accelerators import DEFAULT_CUDA
from shipway.pipeline.planning import Cell
from shipway.pipeline.platforms import PLATFORMS

# These choose what to build, and the cell has already chosen.
_SELECTORS = re.compile(r"CIBW_(BUILD|SKIP|PLATFORM|ARCHS(_\w+)?|OUTPUT_DIR)")
_REPAIR_TOOLS = re.compile(r"\b(auditwheel(?: -v+)? repair|delvewheel repair|delocate-wheel)\b")


def identifier(cell: Cell) -> str:
    return f"cp{str(cell.python).replace('.', '')}-{PLATFORMS[str(cell.platform)].cibuildwheel_id}"


def build_wheel(job: Job) -> Path:
    output = job.folder("built")
    command = [sys.executable, "-m", "cibuildwheel", "--only", identifier(job.cell), "--output-dir", str(output)]
    environment = environment_for(job)
    job.log.step(f"building {identifier(job.cell)} with cibuildwheel")
    # From the repository's root, all of which then enters the container.
    job.log.run([*command, job.project], job.work / "src", environment)
    if len(wheels := list(output.glob("*.whl"))) != 1:
        raise BuildError(f"cibuildwheel built {len(wheels)} wheels for {identifier(job.cell)}, not one")
    return wheels[0]


def resolve(job: Job, environment: Mapping[str, str]) -> options.Options:
    arguments = dataclasses.replace(
        options.CommandLineArguments.defaults(), package_dir=job.project, only=identifier(job.cell)
    )
    return options.Options(cast(PlatformName, PLATFORMS[str(job.cell.platform)].os), arguments, environment)


def environment_for(job: Job) -> dict[str, str]:
    """The variables with which cibuildwheel is started."""
    platform = PLATFORMS[str(job.cell.platform)]
    environment = {name: value for name, value in job.environment().items() if not _SELECTORS.fullmatch(name)}
    build_folder = "/tmp/shipway-build" if platform.os == "linux" else str(job.work / "build")
    request = Request(job.cell, job.release.configuration, platform.os == "windows", build_folder)
    recipe = recipe_for(job.release.project.backend, request)
    if job.cell.accelerator == "cuda" and platform.os == "windows" and (nvcc := tools.nvcc()):
        recipe.variables["CUDACXX"] = nvcc
    job.notes += recipe.notes
    try:
        reader = resolve(job, environment).reader
        with reader.identifier(identifier(job.cell)):
            own_environment = reader.get("environment", option_format=options.EnvironmentFormat())
            table = options.ShlexTableFormat(default_value="")
            own_settings = table.parse_table(reader.get("config-settings", option_format=table))
            repair = reader.get("repair-wheel-command", option_format=options.ListFormat(sep=" && "))
            image_option = f"{platform.cibuildwheel_id.replace('_', '-', 1)}-image"
            own_image = reader.get(image_option) if platform.os == "linux" else None
    except (errors.FatalError, options.OptionsReaderError, ValueError) as error:
        raise BuildError(f"the project's cibuildwheel settings cannot be read: {error}") from error
    system = platform.os.upper()
    environment[f"CIBW_ENVIRONMENT_{system}"] = f"{own_environment} {_assignments(job, recipe)}".strip()
    environment[f"CIBW_CONFIG_SETTINGS_{system}"] = table.format_table(_merged(own_settings, recipe))
    if excluded := exclusion_arguments(job):
        words = subprocess.list2cmdline(excluded) if platform.os == "windows" else shlex.join(excluded)
        environment[f"CIBW_REPAIR_WHEEL_COMMAND_{system}"] = _REPAIR_TOOLS.sub(
            lambda tool: f"{tool[0]} {words}", repair
        )
    if own_image and (image := job.cell.image or _cuda_image(job, own_image)):
        environment[f"CIBW_{image_option.replace('-', '_').upper()}"] = image
    job.tools |= (
        {"image": environment.get(f"CIBW_{image_option.replace('-', '_').upper()}", own_image)} if own_image else {}
    )
    return environment


def _assignments(job: Job, recipe: Recipe) -> str:
    """cibuildwheel evaluates these as a shell would, so every value is quoted."""
    values = flags.without_conflicts(job.cell.environment) | recipe.variables
    fixed = [f"{name}={_literal(value)}" for name, value in values.items()]
    appended = [f'{name}="${name} "{_literal(shlex.join(words))}' for name, words in recipe.flags.items()]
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


def _cuda_image(job: Job, own_image: str) -> str | None:
    """The manylinux image with the variant's CUDA, unless the project already names one with CUDA."""
    stated = job.release.settings.variants[str(job.cell.variant)].cuda
    if job.cell.accelerator != "cuda" or ("cuda" in own_image and not stated):
        return None
    arch = PLATFORMS[str(job.cell.platform)].arch
    # They are published in the registry that has cibuildwheel's own images.
    registry = options._get_pinned_container_images()[arch]["manylinux_2_28"].partition("/")[0]
    major, minor = (stated or DEFAULT_CUDA).split(".")[:2]
    return f"{registry}/manylinux_cuda/manylinux_2_28_{arch}_cuda{major}_{minor}:latest"
