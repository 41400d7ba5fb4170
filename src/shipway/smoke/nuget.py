"""Restore a variant's NuGet packages into a console program or a whole project, as a user would."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from shipway import files
from shipway.builders import msbuild
from shipway.child_environment import Role, child_environment
from shipway.errors import BuildError, MissingToolError
from shipway.host import conda_forge, dotnet_sdk, tools
from shipway.host.processes import Log
from shipway.packages.nuget.archive import versions_of
from shipway.pipeline import nuget_ids
from shipway.pipeline.cells import Cell
from shipway.pipeline.dotnet import evaluate, references
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model.dotnet import Dotnet
from shipway.smoke.installing import Installation
from shipway.smoke.machines import Machine
from shipway.sources.staging import Sources

_NOT_FROM_SOURCE = """<Project Sdk="Microsoft.NET.Sdk" InitialTargets="Stop"><Target Name="Stop">
<Error Text="The test refers to $(MSBuildProjectFile) in a way that shipway cannot replace by its package" />
</Target></Project>"""


def require_runtime(machine: Machine) -> None:
    """Raise MissingToolError unless .NET can run on `machine`, which it can natively and under wine."""
    if machine.name not in ("native", "wine"):
        raise MissingToolError(f"shipway does not run .NET on {machine.title}")


@dataclass(frozen=True)
class Consumer:
    """A built .NET program or test project that uses the packages under test."""

    dotnet: str
    assembly: Path
    is_test_project: bool = False


def restoring_environment(dotnet: str, versions: Mapping[str, str], feed: Path, work: Path, log: Log) -> dict[str, str]:
    """Return the environment in which the packages with these ids and versions come from `feed` alone."""
    environment = dotnet_sdk.dotnet_environment(dotnet, child_environment(Role.BUILD))
    return environment | {"NUGET_PACKAGES": str(msbuild.restore_own(dotnet, versions, feed, work, environment, log))}


def write_program(folder: Path, code: bytes, versions: Mapping[str, str]) -> Path:
    """Write a console program that refers to these packages, and return its project file."""
    project = folder / "Consumer.csproj"
    files.write_text(project, (resources.files("shipway.smoke") / "templates" / project.name).read_text("utf-8"))
    (folder / "Program.cs").write_bytes(code)
    msbuild.edit(project, last=[_references(versions)])
    return project


def _references(versions: Mapping[str, str]) -> msbuild.Group:
    """Return an MSBuild ItemGroup that references these exact package versions, centrally managed or not."""
    central = "'$(ManagePackageVersionsCentrally)' == 'true'"
    return "ItemGroup", [
        ("PackageReference", {"Include": name, key: f"[{version}]", "Condition": condition}, None)
        for name, version in versions.items()
        for key, condition in (("Version", f"!({central})"), ("VersionOverride", central))
    ]


class ConsumerBuilder:
    """A builder of .NET programs and test projects that use one variant's packages from a local feed."""

    def __init__(self, cell: Cell, pipeline: Pipeline, packages: list[Path], feed: Path, work: Path, log: Log) -> None:
        """Restore `packages` from `feed`, and work out which package replaces each of the pipeline's projects."""
        self._pipeline = pipeline
        self._work = work
        self._log = log
        self._versions = versions_of(packages)
        release = pipeline.release
        twins = {
            p.package_id: name for name, (p, variant) in nuget_ids.twins(release).items() if variant == cell.variant
        }
        # This maps each project file to the package that a user of this variant references in its place.
        self._stand_ins = {p.file: twins.get(p.package_id, p.package_id) for p in nuget_ids.other_projects(release)}
        self._settings = release.settings.dotnet or Dotnet(project=".")
        self._stand_ins[self._settings.project] = self._own = cell.name
        self._wrappers_folder = (pipeline.project_folder / self._settings.project).parent
        self._dotnet = dotnet_sdk.dotnet(log, self._wrappers_folder)
        self._environment = restoring_environment(self._dotnet, self._versions, feed, work, log)

    def from_program(self, program: Path | None) -> Consumer:
        """Build a C# source file as a console program that references the packages.

        If `program` is None, an empty program is built, which shows that the packages restore.
        """
        built = {name: self._versions[name] for name in self._stand_ins.values() if name in self._versions}
        project = write_program(self._work / "program", program.read_bytes() if program else b"return 0;\n", built)
        # Other people's packages come from where the wrapper gets them.
        return Consumer(self._dotnet, self._build(project, {"RestoreRootConfigDirectory": str(self._wrappers_folder)}))

    def from_project(self, sources: Sources, name: str) -> Consumer:
        """Build the .NET project `name` against the packages, in a copy of the sources.

        In that copy, references to the packed projects are replaced by references to their packages.
        """
        sources.stage(self._work / "src", self._log)
        top = self._work / "src" / sources.project
        stand_ins = {(top / file).resolve(): package for file, package in self._stand_ins.items()}
        pending = [(top / name).resolve()]
        first = evaluate(top / name, self._settings)
        for file in pending:
            project = evaluate(file, self._settings)
            referred_to = [other for other, _ in references(project)]
            pending += [other for other in referred_to if other not in (*stand_ins, *pending)]
            wanted = [stand_ins[other] for other in referred_to if other in stand_ins]
            if absent := next((package for package in wanted if package not in self._versions), None):
                raise MissingToolError(f"{absent} was not built")
            present = {item.include.lower() for item in project.items("PackageReference")}
            added = [package for package in (*wanted, self._own) if package.lower() not in present]
            own = _references({package: self._versions[package] for package in added})
            removed = [("ProjectReference", {"Remove": msbuild.literal(str(other))}, None) for other in stand_ins]
            msbuild.edit(file, last=[("ItemGroup", removed), msbuild.pinned(self._versions), own])
        # These projects must fail to build, or a reference that only MSBuild can see would test the sources in place of
        # the package.
        for file in stand_ins:
            file.write_text(_NOT_FROM_SOURCE, encoding="utf-8")
        frameworks = [
            name for name in (first.get("TargetFrameworks") or "").split(";") if re.fullmatch(r"net\d+\.\d+", name)
        ]
        newest = sorted(frameworks, key=lambda name: float(name[3:]))[-1:]
        packages = {item.include.lower() for item in first.items("PackageReference")}
        is_test = "microsoft.net.test.sdk" in packages or (first.get("IsTestProject") or "").lower() == "true"
        return Consumer(self._dotnet, self._build(first.file, {}, [f"--framework={name}" for name in newest]), is_test)

    def _build(self, project: Path, variables: dict[str, str], options: Sequence[str] = ()) -> Path:
        """Run `dotnet build` on a project, and return the path of the runnable assembly that it made."""
        command: list[str | Path] = [
            self._dotnet,
            "build",
            project,
            "-c",
            "Release",
            "-o",
            self._work / "out",
            *options,
        ]
        properties = msbuild.response_file(self._settings.properties, self._work)
        self._log.run([*command, properties], project.parent, self._environment | variables)
        programs = (
            file.name.removesuffix(".runtimeconfig.json") for file in self._work.glob("out/*.runtimeconfig.json")
        )
        stated = evaluate(project, self._settings).get("AssemblyName")
        if (name := min(programs, key=lambda name: name != stated, default=None)) is None:
            raise BuildError(f"{project.name} is neither a program nor a test project")
        return self._work / "out" / f"{name}.dll"


def launcher(consumer: Consumer, machine: Machine, log: Log) -> Installation:
    """Return the command builder and variables that run a built .NET program or test project on `machine`."""
    dotnet = consumer.dotnet
    assembly = consumer.assembly
    if machine.name == "native":
        variables = dotnet_sdk.dotnet_environment(dotnet, {})
        if consumer.is_test_project:
            no_tests_fail = ["--", "RunConfiguration.TreatNoTestsAsError=true"]
            return Installation(lambda words: [dotnet, "test", assembly, *words, *no_tests_fail], variables)
        return Installation(lambda words: [dotnet, assembly, *words], variables)
    if consumer.is_test_project:
        raise MissingToolError(f"`dotnet test` does not run under {machine.name}")
    home = conda_forge.from_conda_forge([f"dotnet-runtime={tools.version_of(dotnet).partition('.')[0]}"], log, "win-64")
    program = next(home.rglob("dotnet.exe"))
    variables = {"DOTNET_ROOT": machine.path(program.parent), "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    return Installation(lambda words: [*machine.launcher, program, machine.path(assembly), *words], variables)
