"""The trial of a NuGet package: restore it into a new project, and bind every P/Invoke without calling it."""

import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import resources
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from shipway import files
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host import dotnet_sdk
from shipway.host.processes import Log
from shipway.inspect.blob import MalformedError
from shipway.inspect.facts import Metadata
from shipway.packages.nuget.archive import metadata_of
from shipway.pipeline.platforms import Platform, host_platform
from shipway.pipeline.runtime_ids import platforms_for
from shipway.pipeline.versions import restored_nuget_version
from shipway.rules.trial_results import THIS_MACHINE, Problem, Trial
from shipway.smoke import nuget
from shipway.smoke.machines import Machine, machine_for
from shipway.trials import outcomes
from shipway.trials.bindings import Binding, Judge
from shipway.trials.isolation import Watchdog, strangers_environment
from shipway.trials.outcomes import TrialFailedError
from shipway.trials.settings import Settings

# These errors mean that no source has the package (NU1100), that a source cannot be reached (NU1301), or that the
# package is for other frameworks than this SDK's (NU1202).
_CANNOT_RESTORE_HERE = re.compile(r"error (NU1100|NU1301|NU1202): ([^\[\n]*)")


@dataclass(frozen=True)
class NuGetPackage:
    """A .nupkg file, with its metadata and the names of its members."""

    file: Path
    metadata: Metadata
    members: tuple[str, ...]

    @property
    def runtime_ids(self) -> set[str]:
        """Return the runtime ids, such as linux-x64, for which the package has native files."""
        return {found[1] for name in self.members if (found := re.match(r"runtimes/([^/]+)/native/.", name))}

    @property
    def assemblies(self) -> set[str]:
        """Return the names of the managed assemblies under lib/, without ".dll"."""
        return {PurePosixPath(name).stem for name in self.members if re.fullmatch(r"(?i)lib/[^/]+/[^/]+\.dll", name)}


def read_package(file: Path) -> NuGetPackage:
    """Read a .nupkg file's metadata and member names. Raise MalformedError if it has no nuspec."""
    if (metadata := metadata_of(file)) is None:
        raise MalformedError("it has no .nuspec file")
    with zipfile.ZipFile(file) as archive:
        return NuGetPackage(file, metadata, tuple(map(unquote, archive.namelist())))


def try_nuget(file: Path, settings: Settings, work: Path, log: Log) -> list[Trial]:
    """Restore a NuGet package into a new project, bind its P/Invokes, and return one trial for each platform.

    A package that users get only as a dependency of a sibling package is tried with that one, and gives no trial here.
    """
    package = read_package(file)
    siblings = list(_readable(other for other in settings.siblings if other != file))
    is_needed = any(package in _closure(other, [package, *siblings]) for other in siblings)
    if "clean" not in settings.trials or (is_needed and not (package.assemblies and package.runtime_ids)):
        return []
    installed = _closure(package, siblings)
    if not any(part.runtime_ids for part in installed):
        # Some wrappers leave it to the user to add one of several packages of libraries.
        offers = (other for other in siblings if other.runtime_ids and not other.assemblies)
        installed += [other for other in offers if _closure(other, [package, *siblings]) == [other]][:1]
    return list(_NuGetTrial(installed, settings, work, log).run())


def _readable(candidates: Iterator[Path]) -> Iterator[NuGetPackage]:
    """Yield the NuGet packages among these files, skipping any that cannot be read."""
    for file in (file for file in candidates if file.name.endswith(".nupkg")):
        try:
            yield read_package(file)
        except (MalformedError, OSError):
            # Such a file gets a finding of its own.
            continue


def _closure(package: NuGetPackage, others: Sequence[NuGetPackage]) -> list[NuGetPackage]:
    """Return a package, and those of `others` that it depends on, directly or indirectly."""
    found = [package]
    for known in found:
        for name, allowed in known.metadata.dependencies:
            versions = {
                other.metadata.version: other for other in others if other.metadata.name.lower() == name.lower()
            }
            chosen = versions.get(restored_nuget_version(allowed, list(versions)) or "")
            found += [chosen] if chosen and chosen not in found else []
    return found


@dataclass
class _NuGetTrial:
    """The trial of a set of NuGet packages that are restored together."""

    installed: list[NuGetPackage]
    settings: Settings
    work: Path
    log: Log

    def run(self) -> Iterator[Trial]:
        """Yield a trial for each platform that the packages have libraries for.

        Packages without native libraries are tried on this machine's platform. Runtime ids that shipway cannot load
        get one further trial, which is reported as not run.
        """
        runtime_ids = sorted({name for package in self.installed for name in package.runtime_ids})
        platforms = dict.fromkeys(platform for name in runtime_ids for platform in platforms_for(name))
        for platform in platforms if runtime_ids else filter(None, [host_platform()]):
            yield self._try_on(platform)
        if others := [name for name in runtime_ids if not platforms_for(name)]:
            reason = MissingToolError(f"shipway cannot load libraries for {', '.join(others)}")
            yield outcomes.concluded("clean", THIS_MACHINE, None, replace(self.settings, platform=None), reason)

    def _try_on(self, platform: Platform) -> Trial:
        """Bind the packages' P/Invokes on one platform, and return the trial's result."""
        settings = replace(self.settings, platform=platform.name)
        title = THIS_MACHINE
        try:
            machine = machine_for(platform)
            nuget.require_runtime(machine)
            title = machine.title
            if isinstance(self._consumer, Exception):
                raise self._consumer
            result: list[Problem] | Exception = self._bind(self._consumer, machine, platform)
        except (MissingToolError, ToolError, TrialFailedError) as error:
            result = error
        return outcomes.concluded("clean", title, None, settings, result)

    @cached_property
    def _consumer(self) -> nuget.Consumer | Exception:
        """Build the program that binds the P/Invokes, and return it, or the error that kept it from being built.

        One build serves every platform.
        """
        self.log.step("restoring it into a new project")
        dotnet = dotnet_sdk.dotnet(self.log, self.settings.nuget_folder)
        feed = self.work / "feed"
        versions = {package.metadata.name: package.metadata.version for package in self.installed}
        for package in self.installed:
            files.copy(package.file, feed / f"{package.metadata.name}.{package.metadata.version}.nupkg")
        code = (resources.files("shipway.trials") / "templates" / "Binding.cs").read_bytes()
        project = nuget.write_program(self.work / "program", code, versions)
        needed = {name.lower() for package in self.installed for name, _ in package.metadata.dependencies}
        # Other people's packages come from the user's sources. Without any, only the feed is asked.
        sources = self.settings.nuget_folder if needed - set(map(str.lower, versions)) else self.work / "own-packages"
        try:
            environment = nuget.restoring_environment(dotnet, versions, feed, self.work, self.log)
            environment["RestoreRootConfigDirectory"] = str(sources)
            self.log.run([dotnet, "build", project, "-c", "Release", "-o", self.work / "out"], self.work, environment)
        except BuildError as error:
            if found := _CANNOT_RESTORE_HERE.search(str(error)):
                return MissingToolError(f"it cannot be restored here: {found[2]}")
            fix = "correct the package's dependencies, or its .props and .targets files"
            return TrialFailedError("A new project that refers to this package does not build.", fix, str(error))
        return nuget.Consumer(dotnet, self.work / "out" / "Consumer.dll")

    def _bind(self, consumer: nuget.Consumer, machine: Machine, platform: Platform) -> list[Problem]:
        """Run the program that binds every P/Invoke on `machine`, and return the problems that it shows."""
        self.log.step(f"binding its P/Invokes on {machine.title}")
        restored = consumer.assembly.parent
        results = self.work / f"{platform.name}.jsonl"
        assemblies = sorted({name for package in self.installed for name in package.assemblies})
        present = [name for name in assemblies if (restored / f"{name}.dll").is_file()]
        launcher = nuget.launcher(consumer, machine, self.log)
        with machine.session(self.log) as given:
            environment = (
                strangers_environment(self.work, self.settings.external)
                | {k: v for k, v in given.items() if k.startswith("WINE")}
                | launcher.variables
            )
            command = launcher.command([machine.path(results), *present])
            ending = Watchdog(lambda: self.settings.timeout).run(command, self.work, environment, self.log)
        if ending.status or ending.stopped:
            message = f"On {machine.title}, a program that only loads the package {ending.how}."
            fix = "see what its static constructors and its libraries do when they are loaded"
            raise TrialFailedError(message, fix, ending.output.excerpt())
        bindings = [Binding(**json.loads(line)) for line in results.read_bytes().splitlines()]
        return list(Judge(restored, platform, machine.title, self.settings, ending.output.excerpt()).problems(bindings))
