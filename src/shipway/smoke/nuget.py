"""Restore a NuGet package into a fresh console project, as a user would."""

import shutil
from pathlib import Path

import jinja2

from shipway.errors import MissingToolError
from shipway.host import conda_forge, dotnet_sdk, tools
from shipway.host.environment import inherited_environment
from shipway.host.processes import Log
from shipway.inspect.artifacts import inspect_files
from shipway.smoke.machines import Machine
from shipway.smoke.wheels import Installation


def require_runtime(machine: Machine) -> None:
    if machine.name not in ("native", "wine"):
        raise MissingToolError(f"shipway does not run .NET under {machine.name}")


def build_consumer(
    package: Path, managed: Path, feed: Path, program: Path | None, wrapper_folder: Path, work: Path, log: Log
) -> Path:
    """Returns the program's assembly. Without a program, an empty one shows that the package restores."""
    dotnet = dotnet_sdk.dotnet(log)
    own, wrapper = (artifact.metadata for artifact in inspect_files([package, managed]))
    templates = jinja2.Environment(loader=jinja2.PackageLoader("shipway.smoke"), autoescape=True)
    values = {"package": own, "wrapper": wrapper, "feed": feed.resolve()}
    work.mkdir(parents=True)
    for name in ("Consumer.csproj", "nuget.config"):
        (work / name).write_text(templates.get_template(name).render(values), encoding="utf-8")
    if program:
        shutil.copyfile(program, work / "Program.cs")
    else:
        (work / "Program.cs").write_text("return 0;\n", encoding="utf-8")
    # A folder of its own for packages, or NuGet would reuse an earlier build of the same version.
    environment = dotnet_sdk.dotnet_environment(dotnet, inherited_environment()) | {
        "NUGET_PACKAGES": str(work / "packages")
    }
    if wrapper and wrapper.dependencies:
        # Ours come from the feed alone, so that no namesake can stand in. The rest come as they do for the wrapper.
        log.run([dotnet, "restore", "-p:OwnPackagesOnly=true"], work, environment)
        environment["RestoreRootConfigDirectory"] = str(wrapper_folder)
    log.run([dotnet, "build", "-c", "Release", "-o", work / "out"], work, environment)
    return work / "out" / "Consumer.dll"


def launcher(assembly: Path, machine: Machine, log: Log) -> Installation:
    dotnet = dotnet_sdk.dotnet(log)
    if machine.name == "native":
        return Installation(lambda words: [dotnet, assembly, *words], dotnet_sdk.dotnet_environment(dotnet, {}))
    home = conda_forge.from_conda_forge([f"dotnet-runtime={tools.version_of(dotnet).partition('.')[0]}"], log, "win-64")
    program = next(home.rglob("dotnet.exe"))
    variables = {"DOTNET_ROOT": machine.path(program.parent), "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    return Installation(lambda words: [*machine.launcher, program, machine.path(assembly), *words], variables)
