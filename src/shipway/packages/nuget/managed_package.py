"""Build and pack the .NET wrapper as the managed package."""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

from shipway import files
from shipway.builders.job import Job
from shipway.builders.metadata import project_version
from shipway.errors import BuildError
from shipway.host import dotnet_sdk
from shipway.packages.signing import sign_binaries
from shipway.packages.zips import files_in, unpack_zip, write_zip
from shipway.pipeline.cells import Cell
from shipway.pipeline.versions import nuget_version


def pack_managed(job: Job[Cell]) -> list[Path]:
    if (settings := job.release.settings.dotnet) is None:
        raise BuildError('the pipeline has no "dotnet" section')
    version = nuget_version(project_version(job.release, job.sources, job.log))
    job.stage_sources()
    project, output = job.project / settings.project, job.folder("out")
    _set_properties(project, {"PackageId": job.cell.name, "IsPackable": "true", "GeneratePackageOnBuild": "false"})
    program = dotnet_sdk.dotnet(job.log)
    arguments = job.release.dotnet_arguments
    job.log.step("packing with dotnet")
    job.log.run(
        [program, "pack", project, *arguments, f"-p:Version={version}", f"-p:PackageVersion={version}", "-o", output],
        project.parent,
        dotnet_sdk.dotnet_environment(program, job.environment()),
    )
    packages = [file for file in sorted(output.iterdir()) if file.name.startswith(f"{job.cell.name}.{version}.")]
    if not (package := next((file for file in packages if file.suffix == ".nupkg"), None)):
        raise BuildError(f"dotnet pack did not make {job.cell.name}.{version}.nupkg")
    _sign_assemblies(job, package)
    return packages


def _set_properties(project: Path, properties: dict[str, str]) -> None:
    """In the staged copy. On the command line they would also rename every project that this one refers to."""
    tree = ElementTree.parse(project)
    namespace = tree.getroot().tag.removesuffix("Project")
    ElementTree.register_namespace("", namespace.strip("{}"))
    group = ElementTree.SubElement(tree.getroot(), f"{namespace}PropertyGroup")
    for name, value in properties.items():
        ElementTree.SubElement(group, namespace + name).text = value
    tree.write(project, encoding="utf-8")


def _sign_assemblies(job: Job[Cell], package: Path) -> None:
    folder = job.folder("managed")
    unpack_zip(package, folder)
    if sign_binaries(job, files_in(folder).values()):
        with zipfile.ZipFile(package) as archive:
            order = archive.namelist()
        with files.replacing(package) as partial:
            write_zip(partial, ((name, folder / name) for name in order))
