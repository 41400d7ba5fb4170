"""Native libraries that CMake, cargo or a command builds for the NuGet packages."""

import json
import posixpath
import re
from dataclasses import replace
from importlib.resources import files as package_files
from pathlib import Path

from shipway.builders.job import Job, Request
from shipway.packages.kind import PackageKind
from shipway.pipeline.backends import backend_named
from shipway.pipeline.kinds import KINDS
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec
from shipway.registries import BUILDERS

_PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "carrier"\nbackend-path = ["."]\n'


class Libraries(PackageKind):
    """The kind of package that carries one platform's native libraries to the cell that packs them for NuGet."""

    def resolve(self, request: Request, builder: str) -> BuildSpec:
        """Return the cell's build specification, with the NuGet version and the files of the carrier backend."""
        from shipway.builders.metadata import nuget_version_of
        from shipway.builders.resolution import resolve

        spec = resolve(request, builder)
        recipe = spec.recipe.then(Recipe(files=_carrier_files(spec)))
        return replace(spec, recipe=recipe, version=nuget_version_of(request))

    def make(self, job: Job) -> list[Path]:
        """Build the native libraries, and return the archive that holds them and any archive of their symbols."""
        from shipway.packages.wheel.making import finish
        from shipway.packages.wheel.symbols import pack_symbols
        from shipway.packages.wheel.tree import WheelTree

        wheel = finish(job, WheelTree(BUILDERS.get(job.spec.builder).build(job), job.folder("tree")))
        stem = f"{job.cell.name}.{job.spec.version}.{job.cell.target.runtime_id}"
        return [wheel.rename(wheel.with_name(f"{stem}{KINDS['libraries'].suffix}")), *pack_symbols(job, stem)]


def _carrier_files(spec: BuildSpec) -> dict[str, str]:
    """Return the files of the small build backend that runs CMake, cargo or a command, as text by path.

    The paths are relative to the work folder.
    """
    dotnet = spec.release.settings.dotnet
    settings = {
        "tool": dotnet and dotnet.libraries_tool,
        "source": posixpath.join("..", (dotnet and (dotnet.cmake or dotnet.cargo)) or "."),
        "command": dotnet and dotnet.command,
        "name": re.sub(r"\W+", "_", spec.cell.name).lower(),
        "platform": spec.cell.target.python_platform,
        "data": [entry.from_ for entry in dotnet.files] if dotnet else [],
    }
    backend = package_files(__package__).joinpath("carrier.py").read_text(encoding="utf-8")
    folder = spec.staged_root.relative_to(spec.work) / spec.subfolder / backend_named(spec.backend).folder
    texts = {"pyproject.toml": _PYPROJECT, "carrier.py": backend, "settings.json": json.dumps(settings)}
    return {(folder / name).as_posix(): text for name, text in texts.items()}


PACKAGE_KIND = Libraries()
