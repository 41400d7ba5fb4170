"""What the jobs that pack and test NuGet packages need."""

from pathlib import Path, PurePosixPath

from shipway.ci.placement import usual_runner
from shipway.host import dotnet_sdk
from shipway.pipeline.cells.building import runs_steps
from shipway.pipeline.cells.nuget import dotnet_test_targets
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan
from shipway.pipeline.platforms import PLATFORMS

_WHERE_OWN_LIBRARIES_ARE_TRIED = ("windows-x86_64", "macos-arm64")


def global_json(pipeline: Pipeline, root: Path) -> PurePosixPath | None:
    """Return the path of the global.json that chooses the .NET project's SDK, relative to the repository, or None."""
    dotnet = pipeline.release.settings.dotnet
    file = dotnet_sdk.global_json((pipeline.project_folder / dotnet.project).parent) if dotnet else None
    return PurePosixPath(file.relative_to(root).as_posix()) if file and file.is_relative_to(root) else None


def native_runners(plan: Plan, provider: str) -> list[str]:
    """Return the labels of the Windows and macOS runners that can load the NuGet packages' native libraries.

    The Linux libraries are tested in the job that packs them.
    """
    dotnet = plan.release.settings.dotnet
    names = [target.platform for cell in plan.cells for target in dotnet_test_targets(cell, plan.release, plan.cells)]
    # Only the built package shows which runtime ids a project packs by itself.
    usual = _WHERE_OWN_LIBRARIES_ARE_TRIED if dotnet and dotnet.layout == "single" and None in names else ()
    platforms = (PLATFORMS[name] for name in (*names, *usual) if name and PLATFORMS[name].os != "linux")
    runners = ((platform, usual_runner(provider, platform)) for platform in platforms)
    return list(dict.fromkeys(runner.labels[0] for platform, runner in runners if runner.arch in platform.arches()))


def packing_steps(plan: Plan) -> list[int]:
    """Return the numbers of the steps under `ci.before` that also run before packing, to fetch finished libraries."""
    takes_files = any(cell.traits.is_restored_by_dotnet and runs_steps(cell, plan.release) for cell in plan.cells)
    steps = enumerate(plan.release.settings.ci.before, 1)
    return [number for number, step in steps if takes_files and step.applies_to(None, None)]
