"""Restore a variant's NuGet packages into a console program or a whole project, as a user would."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shipway import files
from shipway.builders import msbuild
from shipway.child_environment import Role, child_environment
from shipway.errors import BuildError, MissingToolError
from shipway.host import dotnet_sdk
from shipway.host.processes import Ending
from shipway.machines import machine_for
from shipway.machines.installable import Installable
from shipway.machines.surroundings import Surroundings
from shipway.machines.watchdog import Watchdog
from shipway.pipeline import nuget_ids
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.release import Release
from shipway.sources.staging import Sources
from shipway.trials.bench import Bench
from shipway.trials.subject import Subject

_NOT_FROM_SOURCE = """<Project Sdk="Microsoft.NET.Sdk" InitialTargets="Stop"><Target Name="Stop">
<Error Text="The test refers to $(MSBuildProjectFile) in a way that shipway cannot replace by its package" />
</Target></Project>"""


@dataclass(frozen=True)
class Consumer:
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


def runtime_ids(*packages: Installable) -> list[str]:
    names = (name for package in packages for name in package.members)
    return sorted({found[1] for name in names if (found := re.match(r"runtimes/([^/]+)/native/.", name))})


def versions_of(packages: Sequence[Installable]) -> dict[str, str]:
    return {package.metadata.name: package.metadata.version for package in packages}


def _references(versions: Mapping[str, str]) -> msbuild.Group:
    """Return an MSBuild ItemGroup that references these exact package versions, centrally managed or not."""
    central = "'$(ManagePackageVersionsCentrally)' == 'true'"
    return "ItemGroup", [
        ("PackageReference", {"Include": name, key: f"[{version}]", "Condition": condition}, None)
        for name, version in versions.items()
        for key, condition in (("Version", f"!({central})"), ("VersionOverride", central))
    ]


def stand_ins(subject: Subject, release: Release) -> dict[str, str]:
    """Map each packed project's file to the package that a user of the subject's variant references in its place."""
    twins = {p.package_id: name for name, (p, its) in nuget_ids.twins(release).items() if its == subject.variant}
    others = {p.file: twins.get(p.package_id, p.package_id) for p in nuget_ids.other_projects(release)}
    return others | ({dotnet.project: subject.package.metadata.name} if (dotnet := release.settings.dotnet) else {})


@dataclass(frozen=True)
class ConsumerBuilder:
    bench: Bench
    dotnet: str
    packages: Sequence[Installable]
    settings: Dotnet

    def from_program(self, program: Path, referenced: Collection[str], needs_others: bool = True) -> Consumer:
        """Build a C# source file as a console program that references those of the packages that are named.

        Other people's packages come from where the wrapper gets them. Unless it `needs_others`, only the feed is asked.
        """
        work = self.bench.new_folder()
        project = work / "program" / "Consumer.csproj"
        files.copy(Path(__file__).with_name("templates") / project.name, project)
        files.copy(program, project.with_name("Program.cs"))
        versions = {name: version for name, version in versions_of(self.packages).items() if name in referenced}
        msbuild.edit(project, last=[_references(versions)])
        sources = wrappers_folder(self.bench.subject) if needs_others else work / "own-packages"
        return Consumer(
            self.dotnet, self._build(project, work, {"RestoreRootConfigDirectory": str(sources)}) / "Consumer.dll"
        )

    def from_project(self, sources: Sources, name: str, replaced: Mapping[str, str]) -> Consumer:
        """Build the .NET project `name` against the packages, in a copy of the sources.

        In that copy, references to the projects in `replaced` give way to references to their packages.
        """
        work = self.bench.new_folder()
        versions = versions_of(self.packages)
        sources.stage(work / "src", self.bench.log)
        top = work / "src" / sources.project
        stand_ins = {(top / file).resolve(): package for file, package in replaced.items()}
        pending = [(top / name).resolve()]
        # Some wrappers leave it to the user to add the packages that have the libraries.
        with_libraries = [
            p.metadata.name for p in self.packages if p.metadata.name in replaced.values() and runtime_ids(p)
        ]
        evaluated = {}
        for file in pending:
            project = evaluated[file] = self._evaluate(file, work)
            referred_to = list(filter(Path.is_file, project.references))
            pending += [other for other in referred_to if other not in (*stand_ins, *pending)]
            wanted = [stand_ins[other] for other in referred_to if other in stand_ins]
            if absent := next((package for package in wanted if package not in versions), None):
                raise MissingToolError(f"{absent} was not built")
            wanted += [self.bench.subject.package.metadata.name, *with_libraries]
            own = _references({name: versions[name] for name in wanted if name.lower() not in project.packages})
            removed = [("ProjectReference", {"Remove": msbuild.literal(str(other))}, None) for other in stand_ins]
            msbuild.edit(file, last=[("ItemGroup", removed), msbuild.pinned(versions), own])
        # These projects must fail to build, or a reference that only MSBuild can see would test the sources in place of
        # the package.
        for file in stand_ins:
            file.write_text(_NOT_FROM_SOURCE, encoding="utf-8")
        first = evaluated[pending[0]]
        frameworks = re.findall(r"\bnet\d+\.\d+(?![\d-])", first.properties["TargetFrameworks"])
        options = [f"--framework={name}" for name in sorted(frameworks, key=lambda name: float(name[3:]))[-1:]]
        assembly = self._build(pending[0], work, {}, options) / f"{first.properties['AssemblyName']}.dll"
        if not assembly.with_suffix(".runtimeconfig.json").is_file():
            raise BuildError(f"{pending[0].name} is neither a program nor a test project")
        return Consumer(self.dotnet, assembly, first.is_test)

    def _evaluate(self, project: Path, work: Path) -> msbuild.Evaluation:
        environment = dotnet_sdk.dotnet_environment(self.dotnet, child_environment(Role.BUILD))
        settings = ["-p:Configuration=Release", msbuild.response_file(self.settings.properties, work)]
        return msbuild.evaluate(
            lambda words: msbuild.run_dotnet(
                self.dotnet, "msbuild", project, words + settings, environment, self.bench.log
            ),
            ["AssemblyName", "TargetFrameworks", "IsTestProject"],
            ["ProjectReference", "PackageReference"],
        )

    def _build(self, project: Path, work: Path, variables: dict[str, str], options: Sequence[str] = ()) -> Path:
        """Run `dotnet build` on a project, and return its output folder.

        The packages are restored from a rehearsal's feed, or else from their files.
        """
        log = self.bench.log
        feed = self.bench.subject.feed or work / "feed"
        for package in () if self.bench.subject.feed else self.packages:
            files.copy(package.file, feed / f"{package.metadata.name}.{package.metadata.version}.nupkg")
        environment = dotnet_sdk.dotnet_environment(self.dotnet, child_environment(Role.BUILD))
        restored = msbuild.restore_own(self.dotnet, versions_of(self.packages), feed, work, environment, log)
        environment |= {"NUGET_PACKAGES": str(restored), **variables}
        arguments = ["-c", "Release", "-o", str(work / "out"), msbuild.response_file(self.settings.properties, work)]
        msbuild.run_dotnet(self.dotnet, "build", project, [*arguments, *options], environment, log)
        return work / "out"
