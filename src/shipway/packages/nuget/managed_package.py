"""Build and pack a .NET project. MSBuild is the authority: where it disagrees with the plan, the build stops."""

import json
import re
from functools import partial
from pathlib import Path

from shipway import files
from shipway.builders import msbuild
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.packages.ignored_files import refuse_to_drop_ignored
from shipway.packages.nuget.archive import NuGetArchive, render
from shipway.packages.nuget.libraries import place_libraries
from shipway.packages.nuget.native_package import add_notices, add_to_the_wrapper
from shipway.packages.signing import sign_binaries
from shipway.pipeline import nuget_ids
from shipway.pipeline.dotnet import ManagedProject
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.release import Release
from shipway.pipeline.versions import as_nuget_writes, normalize_nuget

_ASKED = ("PackageId", "PackageVersion", "Configurations", "NuspecFile", "RestoreOutputPath")


def _settings(release: Release) -> tuple[Dotnet, ManagedProject]:
    if release.settings.dotnet is None or release.dotnet is None:
        raise BuildError('the pipeline has no "dotnet" section')
    dotnet = release.settings.dotnet
    return dotnet, ManagedProject(dotnet.project, str(release.nuget_id(None)), release.dotnet.configurations)


def pack_managed(job: Job) -> list[Path]:
    release = job.release
    dotnet, wrapper = _settings(job.release)
    version = str(job.spec.version)
    projects = (wrapper, *nuget_ids.other_projects(release))
    project = next(project for project in projects if project.package_id == job.cell.name)
    placed = place_libraries(job, dotnet)
    evaluated = msbuild.ask(job, project.file, _ASKED)
    _check_against_plan(job, project, evaluated)
    own_packages = _restore_own_packages(job) if any(other.packages for other in projects[1:]) else {}
    for other in projects:
        _set_identity(job.project / other.file, other.package_id, other.version or version, own_packages)
    stem = f"{job.cell.name}.{as_nuget_writes(project.version or version)}"
    pack = partial(_pack, job, project, f"{stem}.nupkg", evaluated["NuspecFile"])
    package = NuGetArchive.read(packed := pack("packed"))
    # ProjectAssetsFile would not do: with <TargetFrameworks>, only the build of each framework sets it.
    restored = (job.project / project.file).parent / evaluated["RestoreOutputPath"].replace("\\", "/")
    _refuse_unplanned_references(job, project, package, restored / "project.assets.json")
    if release.dotnet and project in release.dotnet.further:
        _depend_on_variant(package, release, release.default_variant, version)
    _forward_build_files(package, evaluated["PackageId"])
    add_notices(package, job)
    _sign_assemblies(job, package, placed)
    if job.cell.variant:
        add_to_the_wrapper(job, package, packed)
    made = [package.write(job.folder("out")), *job.folder("packed").glob(f"{stem}.snupkg")]
    refuse_to_drop_ignored(job, packed, partial(pack, "packed-again"))
    return made


def _pack(job: Job, project: ManagedProject, name: str, nuspec: str, folder: str) -> Path:
    """Run `dotnet pack` into a work `folder`, and return the package `name`. Raise BuildError if it is not made.

    `nuspec` is the project's own nuspec file, if it packs from one.
    """
    job.log.step("packing with dotnet")
    output = job.folder(folder)
    try:
        msbuild.run(job, "pack", project.file, [*job.release.arguments_for(project), "-o", output])
        if not (output / name).is_file():
            made = ", ".join(file.name for file in output.iterdir()) or "nothing"
            advice = '. A target of the project sets the id or the version: switch it off under "dotnet.properties"'
            raise BuildError(f"dotnet pack made {made}, and not {name}{'' if nuspec else advice}")
    except BuildError as error:
        if not nuspec:
            raise
        raise BuildError(
            f"{error}\n{project.file} packs from {nuspec}, which has to give {name}. Correct that file, or move "
            'the metadata into the project file and set dotnet.properties: {NuspecFile: ""}'
        ) from error
    return output / name


def pack_twin(job: Job) -> list[Path]:
    """Pack a twin: a copy of a managed package, under another id, that depends on another variant's libraries.

    The assemblies are the original's, byte for byte, signatures included.
    """
    original = next(file for cell, file in job.inputs if cell.id == job.cell.needs[0])
    package = NuGetArchive.read(original)
    if not _depend_on_variant(package, job.release, job.cell.variant, str(job.spec.version)):
        raise BuildError(
            f"{original.name} depends on neither the wrapper nor its libraries, so a twin would be the same"
        )
    former = package.text("id")
    package.rename(job.cell.name)
    _forward_build_files(package, former)
    return [package.write(job.folder("out"))]


def _check_against_plan(job: Job, project: ManagedProject, evaluated: dict[str, str]) -> None:
    """Raise BuildError if the package id, version or configurations that MSBuild evaluated contradict the plan."""
    release = job.release
    dotnet, wrapper = _settings(release)
    entry = next((entry for entry in dotnet.projects if Path(entry.project) == Path(project.file)), None)
    its_id, its_version = evaluated["PackageId"], evaluated["PackageVersion"]
    if project == wrapper:
        planned_id, planned_version = release.dotnet and release.dotnet.package_id, release.project.version
        id_differs = not dotnet.name and planned_id not in (its_id, its_id.removesuffix(".Managed"))
        states_version = bool(release.has_python or dotnet.version or its_version == "1.0.0")
        where = 'under "dotnet"'
    else:
        planned_id, planned_version = project.package_id, project.version
        id_differs = not (entry and entry.name) and its_id != planned_id
        states_version = bool(entry and entry.version)
        where = 'in its entry under "dotnet.projects"'
        if not planned_version and its_version not in ("1.0.0", job.spec.version):
            # The plan gives it the release's version, which is right only if it shares the wrapper's.
            planned_version = msbuild.ask(job, wrapper.file, ["PackageVersion"])["PackageVersion"]
    if id_differs:
        raise BuildError(
            f'MSBuild names {project.file} {its_id}, and the plan {planned_id}. Set "name: {its_id}" {where}'
        )
    if (
        planned_version
        and not (states_version or release.nightly)
        and normalize_nuget(its_version) != normalize_nuget(planned_version)
    ):
        raise BuildError(
            f"MSBuild gives {project.file} the version {its_version}, and the plan {planned_version}. "
            f'Set "version" {where}'
        )
    name = release.configuration.name
    defined = name.lower() in re.split(r"[;\s]+", evaluated["Configurations"].lower())
    if defined and not dotnet.configuration and name not in release.arguments_for(project):
        raise BuildError(
            f'{project.file} defines {name}, which the plan did not see. Set "dotnet.configuration: {name}"'
        )


def _restore_own_packages(job: Job) -> dict[str, str]:
    """Restore this release's own packages from a local feed, if a project refers to one, and return their versions.

    They are not published yet, so `dotnet` could not find them otherwise.
    """
    referred_to = {name for project in nuget_ids.other_projects(job.release) for name in project.packages}
    if not any(cell.name.lower() in referred_to for cell, _ in job.inputs):
        return {}
    packages = [package for cell, package in job.inputs if cell.traits.is_restored_by_dotnet]
    versions = {archive.text("id"): archive.text("version") for archive in map(NuGetArchive.read, packages)}
    for package in packages:
        files.copy(package, job.folder("feed") / package.name)
    msbuild.restore_own(
        job.spec.toolchain.programs["dotnet"], versions, job.folder("feed"), job.work, job.environment(), job.log
    )
    return versions


def _set_identity(project: Path, package_id: str, version: str, own_packages: dict[str, str]) -> None:
    """Write the package id, the version and pins for the release's own packages into a staged project file.

    Given on the command line, these properties would also reach every project that this one refers to.
    """
    values = {"Version": version, "PackageVersion": version}
    # A project's own body can both read the version and set it, and so can Directory.Build.targets.
    early = msbuild.properties(values)
    final = project.with_name(f"{project.name}.shipway.targets")
    late = msbuild.properties(
        values | {"PackageId": package_id, "IsPackable": "true", "GeneratePackageOnBuild": "false"}
    )
    hook = "CustomAfterDirectoryBuildTargets"
    importing: msbuild.Group = ("PropertyGroup", [(hook, {}, f"$({hook});{msbuild.literal(final.as_posix())}")])
    msbuild.edit(project, [early], [late, importing, msbuild.pinned(own_packages)])
    msbuild.edit(final, last=[late])


def _refuse_unplanned_references(job: Job, project: ManagedProject, package: NuGetArchive, assets: Path) -> None:
    """Raise BuildError if the package depends on a referenced project that the pipeline does not list.

    `assets` is the project.assets.json that the restore wrote.
    """
    dotnet, _ = _settings(job.release)
    accounted_for = {(job.project / entry.project).resolve() for entry in dotnet.projects if not entry.pack}
    unknown = {element.get("id", "").lower() for element in package.dependencies()}
    unknown -= nuget_ids.own_versions(job.release).keys()
    for name, library in json.loads(assets.read_bytes())["libraries"].items():
        file = ((job.project / project.file).parent / library.get("msbuildProject", "")).resolve()
        if library["type"] == "project" and name.partition("/")[0].lower() in unknown and file not in accounted_for:
            raise BuildError(
                f"{job.cell.name} would depend on {name.replace('/', ' ')}, of {file.name}, which this release "
                'lacks. List it under "dotnet.projects", with "pack: false" if it is published by other means'
            )


def _depend_on_variant(package: NuGetArchive, release: Release, variant: str | None, version: str) -> bool:
    """Point a package's dependencies on the wrapper at `variant`'s package, and return whether it had any.

    A package that uses the .NET wrapper needs native libraries too. Dependencies on the default variant are redirected
    as well, and one on a package that has a twin for `variant` goes to that twin.
    """
    if variant is None:
        return False
    default = release.default_variant
    replaced = {str(release.nuget_id(name)).lower() for name in (None, default)}
    twins = {p.package_id.lower(): name for name, (p, its) in nuget_ids.twins(release).items() if its == variant}
    found = False
    for group in list(package.metadata.iter()):
        for element in group.findall("dependency"):
            name = element.get("id", "").lower()
            if name in replaced and group.find(f"dependency[@id='{release.nuget_id(variant)}']") not in (None, element):
                group.remove(element)
            elif name in replaced:
                element.attrib = {"id": str(release.nuget_id(variant)), "version": version}
            elif name in twins:
                element.set("id", twins[name])
            found |= name in replaced or name in twins
    return found


def _forward_build_files(package: NuGetArchive, former_id: str) -> None:
    """Add .props and .targets files under a renamed package's new id, which import those named for `former_id`.

    NuGet imports only the build files that are named after the package.
    """
    for name in list(package.members):
        pattern = rf"(build(?:Transitive|MultiTargeting)?/(?:[^/]+/)?)({re.escape(former_id)})(\.props|\.targets)"
        if found := re.fullmatch(pattern, name, re.IGNORECASE):
            stub = render("import.targets", file=found[2] + found[3])
            package.members.setdefault(found[1] + package.text("id") + found[3], stub)


def _sign_assemblies(job: Job, package: NuGetArchive, signed: list[bytes]) -> None:
    if job.release.settings.sign is None:
        return
    written = {}
    for number, (name, content) in enumerate(package.members.items()):
        if isinstance(content, bytes) and content not in signed:
            written[name] = job.folder(f"managed/{number}") / Path(name).name
            written[name].write_bytes(content)
    sign_binaries(job, written.values())
    package.members |= written
