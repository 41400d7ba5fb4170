"""The ids of a release's NuGet packages, and what each one is."""

from __future__ import annotations

from collections import Counter
from posixpath import normpath
from typing import TYPE_CHECKING

from shipway.errors import UsageError, unknown_word
from shipway.pipeline.platforms import PLATFORMS, platform_name

if TYPE_CHECKING:
    from shipway.pipeline.document import Node
    from shipway.pipeline.dotnet import ManagedProject
    from shipway.pipeline.release import Release


def id_with_libraries(release: Release, variant: str, runtime_id: str) -> str:
    """Return the id of the NuGet package that holds a variant's libraries for a runtime id: ID.RID if it is split."""
    whole = str(release.nuget_id(variant))
    return f"{whole}.{runtime_id}" if release.settings.variants[variant].nuget.split else whole


def variant_of(release: Release, package_id: str) -> str | None:
    """Return the variant that a NuGet package id belongs to, as a whole or as one split part, or None."""
    with_libraries = release.variants_for_nuget
    for variant in sorted(release.settings.variants, key=lambda name: name not in with_libraries):
        runtime_ids = (*(platform.runtime_id for platform in PLATFORMS.values()), *prebuilt_patterns(release, variant))
        ids = {release.nuget_id(variant), *(id_with_libraries(release, variant, name) for name in runtime_ids)}
        if package_id.lower() in (str(name).lower() for name in ids):
            return variant
    return None


def other_projects(release: Release) -> tuple[ManagedProject, ...]:
    return (*release.dotnet.referenced, *release.dotnet.further) if release.dotnet else ()


def twins(release: Release) -> dict[str, tuple[ManagedProject, str]]:
    """Map each twin package's id to the project that it copies and the variant that it depends on.

    A twin is a managed package again, under another id.
    """
    entries = release.settings.dotnet.projects if release.settings.dotnet else ()
    projects = {project.file: project for project in (release.dotnet.further if release.dotnet else ())}
    return {
        name: (projects[normpath(entry.project)], variant)
        for entry in entries
        for variant, name in entry.twins.items()
        if normpath(entry.project) in projects
    }


def own_versions(release: Release) -> dict[str, str | None]:
    """Map each managed package's id, in lower case, to its own version, or to None if it has the release's."""
    versions = {project.package_id: project.version for project in other_projects(release)}
    versions |= {name: project.version for name, (project, _) in twins(release).items()}
    return {name.lower(): version for name, version in {str(release.nuget_id(None)): None, **versions}.items()}


def check(release: Release, root: Node) -> None:
    """Raise PipelineError if the `dotnet` settings contradict the rest of the pipeline, or give two packages one id."""
    if (dotnet := release.settings.dotnet) is None:
        return
    if release.settings.abi == "pure" and dotnet.natives and not dotnet.libraries_tool:
        raise root.find("abi").place.error('a pure project has no libraries for "dotnet.natives". Set "dotnet.cmake"')
    if dotnet.natives and not release.builds_code:
        raise root.find("dotnet", "natives").place.error(
            'nothing builds these. Set "dotnet.cmake", "dotnet.cargo" or "dotnet.command", or list finished files '
            'under "dotnet.prebuilt" in their place'
        )
    if dotnet.place and not dotnet.has_natives:
        raise root.find("dotnet", "place").place.error(
            'nothing builds libraries. Set "dotnet.cmake", "dotnet.cargo" or "dotnet.command", or name those of the '
            'wheels under "dotnet.natives"'
        )
    if (inside := release.variant_in_the_wrapper) and release.settings.variants[inside].nuget.split:
        raise root.find("dotnet", "layout").place.error(f'the variant "{inside}" is split, so it is no single package')
    for index, entry in enumerate(dotnet.prebuilt):
        selected = (entry.applies_to(v, platform_name(name)) for v in release.native_variants for name in entry.runtime)
        if not any(selected):
            raise root.find("dotnet", "prebuilt", index).place.error("this selects no variant and no runtime id")
    if dotnet.version and release.has_python:
        raise root.find("dotnet", "version").place.error("the NuGet packages have the Python package's version")
    try:
        release.as_nuget_version(release.project.version or "1")
    except UsageError as error:
        raise root.find("dotnet").place.error(str(error)) from None
    _check_twins(release, root)
    apart = (variant for variant in release.native_variants if variant != inside)
    names = [release.nuget_id(None), *map(release.nuget_id, apart), *twins(release)]
    counts = Counter(str(name).lower() for name in (*names, *(p.package_id for p in other_projects(release))))
    if doubled := next((name for name, count in counts.items() if count > 1), None):
        raise root.find("dotnet").place.error(
            f'two NuGet packages would have the id "{doubled}". State another, such as a variant\'s "nuget.name"'
        )


def _check_twins(release: Release, root: Node) -> None:
    """Raise PipelineError if a twin package names a variant without libraries, or a project that cannot have twins."""
    for index, entry in enumerate(release.settings.dotnet.projects if release.settings.dotnet else ()):
        for variant, name in entry.twins.items():
            place = root.find("dotnet", "projects", index, "twins", variant).place
            if variant not in release.native_variants:
                raise place.error(unknown_word("variant with libraries", variant, release.native_variants))
            if name not in twins(release):
                raise place.error("only a project that is packed, and that builds on the wrapper, can have a twin")


def prebuilt_patterns(release: Release, variant: str | None) -> dict[str, list[str]]:
    patterns: dict[str, list[str]] = {}
    for entry in release.settings.dotnet.prebuilt if release.settings.dotnet and variant else ():
        for runtime_id in entry.runtime:
            if entry.applies_to(variant, platform_name(runtime_id)):
                patterns.setdefault(runtime_id, []).append(entry.pattern_for(runtime_id))
    return patterns
