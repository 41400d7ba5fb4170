"""Complete a cell's BuildSpec for this machine. Whatever is decided about a build is decided here, before it starts."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version as installed_version
from pathlib import Path

import shipway
from shipway import files
from shipway.builders import build_environment, named_files
from shipway.builders.against import with_dependencies
from shipway.builders.job import BuildRequest
from shipway.builders.selection import BUILDERS
from shipway.child_environment import for_cache_keys
from shipway.host import cache, tools
from shipway.host.interpreters import python_for, this_python
from shipway.host.virtual_environments import installed_versions
from shipway.pipeline.flags import without_conflicts
from shipway.pipeline.sharing import takes_turns
from shipway.pipeline.spec import BuildSpec, Toolchain
from shipway.pipeline.specifying import specify, with_toolchain

_PLACEHOLDER = re.compile(r"\{(project|prefix|version)\}")


def resolve(request: BuildRequest, builder: str, toolchain: Toolchain | None, version: Callable[[], str]) -> BuildSpec:
    """Return the cell's complete BuildSpec for this machine, fetching any tool that is missing.

    A `toolchain` is given only for a cell that no builder compiles. The function `version` is asked for the
    project's version only if a setting mentions {version}.
    """
    planned = specify(request.release, request.cell)
    in_container = planned.cell.compiles and BUILDERS[builder].uses_container(planned.cell)
    here = replace(planned, builder=builder, in_container=in_container, subfolder=request.sources.project)
    steps = None
    if planned.steps:
        steps = replace(planned.steps, builder=builder, in_container=in_container, subfolder=here.subfolder)
        # The name leaves this machine out, so that paths into the prefix are the same in every build.
        home = cache.root() / "cells" / f"steps-{steps.key[:16]}"
        steps = _completed(
            replace(steps, work=home, prefix=home / "prefix"), replace(request, inputs=(), sdist=None), None, version
        )
    cell = request.cell
    name = f"{cell.variant}-{cell.platform}" if takes_turns(request.release, cell, request.sources.hashes) else cell.id
    # The path is the same each time, since compilers let paths into their output.
    work = cache.work_root() / f"{request.release.project.name}-{name}"
    return _completed(
        replace(here, work=work, steps=steps, prefix=steps.prefix if steps else None), request, toolchain, version
    )


def _completed(
    spec: BuildSpec, request: BuildRequest, toolchain: Toolchain | None, version: Callable[[], str]
) -> BuildSpec:
    """Return the specification with this machine's environment, toolchain, requirements, versions and digests added."""
    digests = _digests(spec, request)
    spec = _with_variables(_with_placeholders_filled(spec, version))
    if spec.cell.compiles:
        builder = BUILDERS[spec.builder]
        spec = builder.with_own_settings(spec, request)
        toolchain = builder.toolchain(spec, request)
    elif spec.cell.python:
        # Any Python can build a pure wheel.
        toolchain = Toolchain(python=python_for(spec.cell.python, spec.cell.abi) or this_python())
    toolchain = toolchain or Toolchain()
    spec = replace(spec, requirements=build_environment.requirements_of(spec, request))
    spec, toolchain = with_dependencies(spec, request, toolchain)
    spec = replace(spec, toolchain=toolchain)
    versions = {name: tools.version_of(path) for name, path in toolchain.programs.items()} | toolchain.versions
    # A compiler can change under the same name and version.
    digests |= {path: str(Path(path).stat().st_mtime_ns) for path in toolchain.programs.values()}
    if python := toolchain.python:
        folder = build_environment.prepared(python, spec, request)
        versions |= {"python": python.full_version, **installed_versions(folder), "build": installed_version("build")}
    spec = replace(spec, tools={"shipway": shipway.__version__, **versions}, digests=digests)
    return with_toolchain(spec, toolchain)


def _with_placeholders_filled(spec: BuildSpec, version: Callable[[], str]) -> BuildSpec:
    def fill(text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: version() if found[1] == "version" else spec.places[found[1]], text)

    def filled(table: dict[str, str]) -> dict[str, str]:
        return {name: fill(text) for name, text in table.items()}

    if not spec.cell.traits.builds_code:
        return spec
    cell = replace(spec.cell, environment=filled(spec.cell.environment), cmake=filled(spec.cell.cmake))
    return replace(spec, cell=cell, commands=tuple(tuple(map(fill, words)) for words in spec.commands))


def _with_variables(spec: BuildSpec) -> BuildSpec:
    # The ceiling keeps git from taking a repository around the work folder for the project's.
    own = {"GIT_CEILING_DIRECTORIES": str(spec.work), "PWD": str(spec.staged_root / spec.subfolder)}
    if sys.platform == "win32":
        # MSVC's PDB server ends with this cell's processes, so no other cell may share it.
        own |= {"_MSPDBSRV_ENDPOINT_": files.digest(str(spec.work))[:16], "VSCMD_SKIP_SENDTELEMETRY": "1"}
    variables = dict(sorted(without_conflicts(for_cache_keys() | spec.cell.environment | own).items()))
    target = spec.deployment_target and (variables.get("MACOSX_DEPLOYMENT_TARGET") or spec.deployment_target)
    return replace(spec, variables=variables, deployment_target=target)


def _digests(spec: BuildSpec, request: BuildRequest) -> dict[str, str]:
    """Return digests of everything that the build reads, for its cache key.

    They cover the sources, shipway's code, the input packages, and the files that settings name.
    """
    cell = spec.cell
    signing = spec.release.settings.sign
    sources = request.sources
    commands = [*spec.commands, *([signing.binaries or (), signing.packages or ()] if signing else [])]
    texts = [*(word for words in commands for word in words), *cell.environment.values(), *cell.cmake.values()]
    named = named_files.in_settings([*texts, *cell.config_settings.values()], for_cache_keys(), sources)
    packages = [*(package for _, package in request.inputs), *filter(None, [request.sdist])]
    return {
        "the sources": sources.key_for(cell.traits.holds_sources),
        "shipway's code": cache.own_code(),
        **{package.name: files.sha256(package) for package in packages},
        **dict(sorted(named.items())),
    }
