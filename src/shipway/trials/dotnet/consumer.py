"""Restore a variant's NuGet packages into a console program or a whole project, as a user would."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shipway import files
from shipway.builders import msbuild
from shipway.child_environment import Role, child_environment
from shipway.errors import BuildError, MissingToolError
from shipway.host import dotnet_sdk
from shipway.host.processes import Ending
from shipway.machines import machine_for
from shipway.machines.installable import Installable, readable
from shipway.machines.surroundings import Surroundings
from shipway.machines.watchdog import Watchdog
from shipway.pipeline import nuget_ids
from shipway.pipeline.dotnet import evaluate, references
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.platforms import PLATFORMS
from shipway.sources.staging import Sources
from shipway.trials.bench import Bench
from shipway.trials.subject import Subject

_NOT_FROM_SOURCE = """<Project Sdk="Microsoft.NET.Sdk" InitialTargets="Stop"><Target Name="Stop">
<Error Text="The test refers to $(MSBuildProjectFile) in a way that shipway cannot replace by its package" />
</Target></Project>"""


@dataclass(frozen=True)
class Consumer:
    """A built .NET program or test project that uses the packages under test."""

    dotnet: str
    assembly: Path
    is_test_project: bool = False

    def run(self, bench: Bench, words: Sequence[str], surroundings: Surroundings, watchdog: Watchdog) -> Ending:
        """Run the program, or the project's tests, with these arguments on the bench's machine."""
        machine = bench.machine
        dotnet = machine.dotnet(self.dotnet, bench.log)
        arguments = [machine.path(self.assembly), *words]
        if self.is_test_project and not machine.is_this_one:
            raise MissingToolError(f"`dotnet test` does not run on {machine.title}")
        if self.is_test_project:
            arguments = ["test", *arguments, "--", "RunConfiguration.TreatNoTestsAsError=true"]
        own = dotnet_sdk.dotnet_environment(self.dotnet, {}) | {"DOTNET_ROOT": machine.path(dotnet.resolve().parent)}
        return machine.run([dotnet, *arguments], surroundings.adding(own), watchdog, bench.log)


def choose_machine(bench: Bench, platform: str | None) -> str:
    """Give the bench the machine that runs a platform's .NET programs, and return the SDK that builds them."""
    bench.machine = machine_for(PLATFORMS[platform] if platform else None)
    dotnet = dotnet_sdk.dotnet(bench.log, wrappers_folder(bench.subject))
    bench.machine.dotnet(dotnet, bench.log)
    return dotnet


def wrappers_folder(subject: Subject) -> Path:
    """Return the folder whose nuget.config and global.json apply to a NuGet package."""
    dotnet = subject.release.settings.dotnet if subject.release else None
    return (subject.pipeline.project_folder / dotnet.project).parent if subject.pipeline and dotnet else Path.cwd()


def restore(bench: Bench, dotnet: str, packages: Sequence[Installable], work: Path) -> dict[str, str]:
    """Restore packages from a rehearsal's feed, or else from their files, and return the variables that use them."""
    feed = bench.subject.feed or work / "feed"
    for package in () if bench.subject.feed else packages:
        files.copy(package.file, feed / f"{package.metadata.name}.{package.metadata.version}.nupkg")
    environment = dotnet_sdk.dotnet_environment(dotnet, child_environment(Role.BUILD))
    restored = msbuild.restore_own(dotnet, versions_of(packages), feed, work, environment, bench.log)
    return environment | {"NUGET_PACKAGES": str(restored)}


def versions_of(packages: Sequence[Installable]) -> dict[str, str]:
    return {package.metadata.name: package.metadata.version for package in packages}


def write_program(folder: Path, code: bytes, versions: Mapping[str, str]) -> Path:
    """Write a console program that refers to these packages, and return its project file."""
    project = folder / "Consumer.csproj"
    files.copy(Path(__file__).with_name("templates") / project.name, project)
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

    def __init__(self, bench: Bench, pipeline: Pipeline, dotnet: str) -> None:
        """Restore the subject's packages, and work out which package replaces each of the pipeline's projects."""
        subject = bench.subject
        packages = [subject.package, *readable(subject.siblings)]
        self._work = bench.new_folder()
        self._log = bench.log
        self._versions = versions_of(packages)
        release = pipeline.release
        twins = {
            p.package_id: name for name, (p, variant) in nuget_ids.twins(release).items() if variant == subject.variant
        }
        # This maps each project file to the package that a user of this variant references in its place.
        self._stand_ins = {p.file: twins.get(p.package_id, p.package_id) for p in nuget_ids.other_projects(release)}
        self._settings = release.settings.dotnet or Dotnet(project=".")
        self._stand_ins[self._settings.project] = self._own = subject.package.metadata.name
        self._wrappers_folder = wrappers_folder(subject)
        self._dotnet = dotnet
        self._environment = restore(bench, dotnet, packages, self._work)

    def from_program(self, program: Path) -> Consumer:
        """Build a C# source file as a console program that references the packages."""
        built = {name: self._versions[name] for name in self._stand_ins.values() if name in self._versions}
        project = write_program(self._work / "program", program.read_bytes(), built)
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
        properties = msbuild.response_file(self._settings.properties, self._work)
        arguments = ["-c", "Release", "-o", str(self._work / "out"), *options, properties]
        msbuild.run_dotnet(self._dotnet, "build", project, arguments, self._environment | variables, self._log)
        programs = (
            file.name.removesuffix(".runtimeconfig.json") for file in self._work.glob("out/*.runtimeconfig.json")
        )
        stated = evaluate(project, self._settings).get("AssemblyName")
        if (name := min(programs, key=lambda name: name != stated, default=None)) is None:
            raise BuildError(f"{project.name} is neither a program nor a test project")
        return self._work / "out" / f"{name}.dll"
