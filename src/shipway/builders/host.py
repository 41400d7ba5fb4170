"""The host builder: `build`, with this machine's compiler."""

import sys
from dataclasses import replace

from shipway.builders import local
from shipway.builders.builder import Builder
from shipway.builders.job import BuildRequest
from shipway.host import tools
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.building import backend_of
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.platforms import host_platform
from shipway.pipeline.spec import BuildSpec, Toolchain

_REPAIR_TOOLS = {"linux": "auditwheel", "macos": "delocate", "windows": "delvewheel"}


class HostBuilder(Builder):
    for_rehearsals = True
    needs_repair = True

    def obstacle(self, cell: Cell, pipeline: Pipeline, named: bool) -> str | None:
        if not (cell.target == host_platform() or (cell.target.arch == "universal2" and sys.platform == "darwin")):
            return f"the host builder builds only this machine's platform, not {cell.platform}"
        if not tools.compiler():
            return "no C compiler was found: install gcc, clang or the Visual Studio build tools, or set CC"
        if backend_named(backend_of(cell, pipeline.release)).compiles_rust and not tools.which("cargo"):
            return "cargo is missing: install Rust"
        return local.missing_tool(cell)

    def toolchain(self, spec: BuildSpec, request: BuildRequest) -> Toolchain:
        from importlib.metadata import version as installed_version

        native = local.whole(spec, request)
        repair = _REPAIR_TOOLS[spec.cell.target.os]
        return replace(
            native,
            recipe=native.recipe.then(local.notes_on_cibuildwheel(spec, request)),
            versions=native.versions | {repair: installed_version(repair)},
            python=local.python_of(spec.cell),
        )
