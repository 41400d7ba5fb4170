"""What cibuildwheel can build here, and with which toolchain."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shipway.builders import local
from shipway.builders.builder import Builder
from shipway.builders.cibuildwheel.identifiers import why_not_built
from shipway.builders.job import BuildRequest, Job
from shipway.errors import MissingToolError
from shipway.host import containers, interpreters
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.platforms import OS_TITLES, host_platform
from shipway.pipeline.spec import BuildSpec, Toolchain
from shipway.toolkits.registry import toolkit_for


class CibuildwheelBuilder(Builder):
    for_rehearsals = False
    brings_python = True

    def obstacle(self, cell: Cell, pipeline: Pipeline, named: bool) -> str | None:
        platform = cell.target
        host = host_platform()
        if self.uses_container(cell):
            if not named and (host is None or not platform.runs_on(host.arch) or host.os == "windows"):
                return "it would need emulation"
            try:
                containers.running_engine()
            except MissingToolError as error:
                return f"for cibuildwheel's Linux wheels, {error}"
            return why_not_built(cell)
        if host is None or platform.built_on != host.os:
            return f"cibuildwheel builds {OS_TITLES[platform.os]} wheels only on {OS_TITLES[platform.built_on]}"
        if not named and not os.environ.get("CI"):
            return "cibuildwheel installs Pythons, so outside CI it has to be named"
        return why_not_built(cell) or toolkit_for(cell.accelerator).obstacle(cell)

    def why_no_python(self, cell: Cell) -> str | None:
        return why_not_built(cell)

    def uses_container(self, cell: Cell) -> bool:
        return cell.target.os == "linux"

    def with_own_settings(self, spec: BuildSpec, request: BuildRequest) -> BuildSpec:
        from shipway.builders.cibuildwheel import settings

        own = settings.of_the_project(spec, request)
        if not spec.in_container:
            # The steps run outside cibuildwheel, and have to agree with the wheel on these.
            variables = spec.variables | settings.compiler_choices(own, spec)
            target = spec.deployment_target and (variables.get("MACOSX_DEPLOYMENT_TARGET") or spec.deployment_target)
            spec = replace(spec, variables=variables, deployment_target=target)
        return replace(spec, toolchain=Toolchain(settings=own))

    def toolchain(self, spec: BuildSpec, request: BuildRequest) -> Toolchain:
        """Return the cell's toolchain: a container image for Linux, and this machine's compilers otherwise."""
        from importlib.metadata import version as installed_version

        own = spec.toolchain.settings
        versions = {"cibuildwheel": installed_version("cibuildwheel")}
        if spec.in_container:
            toolkit = toolkit_for(spec.cell.accelerator)
            container, recipe = toolkit.in_container(spec.cell, own["image"], request.sources.files, request.log)
            versions["image"] = container.image
            return Toolchain(recipe=recipe, versions=versions, container=container, settings=own)
        if not spec.cell.traits.fills_a_cell:
            # The steps run before cibuildwheel has installed its Python.
            wanted = spec.cell.python
            python = wanted and (interpreters.find_python(wanted) or interpreters.from_conda_forge(wanted, request.log))
            return replace(local.whole(spec, request), python=python or None)
        native = local.shared_with_cibuildwheel(spec, request)
        return replace(native, versions=versions | native.versions, settings=own)

    def build(self, job: Job) -> Path:
        from shipway.builders.cibuildwheel import running

        return running.build(job)

    def shell_in_container(self, job: Job, command: Sequence[str]) -> int:
        from shipway.builders.cibuildwheel import running

        return running.shell(job, command)
