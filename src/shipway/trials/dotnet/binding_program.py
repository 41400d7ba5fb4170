"""The clean trial of a NuGet package: restore it into a new project, and bind every P/Invoke without calling it."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.machines.installable import Installable, readable
from shipway.machines.surroundings import Surroundings
from shipway.machines.watchdog import Watchdog
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.platforms import PLATFORMS, host_platform, platforms_for
from shipway.pipeline.versions import restored_nuget_version
from shipway.rules.trial_results import Observation
from shipway.trials.bench import Bench, TrialFailedError
from shipway.trials.dotnet import consumer
from shipway.trials.dotnet.bindings import Binding, Judge
from shipway.trials.dotnet.consumer import runtime_ids
from shipway.trials.subject import Subject

# No source has the package (NU1100), it is for other frameworks than this SDK's (NU1202), or a source is down (NU1301).
_NOT_RESTORED = re.compile(r"error (NU1100|NU1202|NU1301): ([^\[\n]*)")


def _assemblies(*packages: Installable) -> list[str]:
    names = (name for package in packages for name in package.members)
    return sorted({PurePosixPath(name).stem for name in names if re.fullmatch(r"(?i)lib/[^/]+/[^/]+\.dll", name)})


def _closure(package: Installable, others: Sequence[Installable]) -> list[Installable]:
    """Return a package, and those of `others` that it depends on, directly or indirectly."""
    found = [package]
    for known in found:
        for name, allowed in known.metadata.dependencies:
            versions = {o.metadata.version: o for o in others if o.metadata.name.lower() == name.lower()}
            chosen = versions.get(restored_nuget_version(allowed, list(versions)) or "")
            found += [chosen] if chosen and chosen not in found else []
    return found


def restored_together(subject: Subject) -> list[Installable]:
    """Return the packages that a user of this one has, or none if users get it only as a dependency of a sibling."""
    package = subject.package
    siblings = list(readable(file for file in subject.siblings if file != package.file))
    is_needed = any(package in _closure(other, [package, *siblings]) for other in siblings)
    if is_needed and not (_assemblies(package) and runtime_ids(package)):
        return []
    installed = _closure(package, siblings)
    if not runtime_ids(*installed):
        # Some wrappers leave it to the user to add a package of libraries for each runtime id.
        for other in siblings:
            is_related = not _assemblies(other) or other.metadata.name.startswith(f"{package.metadata.name}.")
            is_rival = set(runtime_ids(other)) & set(runtime_ids(*installed))
            if is_related and runtime_ids(other) and not is_rival and _closure(other, siblings) == [other]:
                installed.append(other)
    return installed


def parts(subject: Subject) -> list[Subject]:
    """Return the subject for each platform that it has libraries for, or for this machine's if it has none.

    The runtime ids that shipway cannot load get one further part, which has no platform.
    """
    installed = restored_together(subject)
    platforms = [platform for name in runtime_ids(*installed) for platform in platforms_for(name) or (None,)] or [
        host_platform()
    ]
    names = dict.fromkeys(platform.name if platform else None for platform in platforms)
    return [replace(subject, platform=name, pythons=()) for name in names if installed]


def bind(bench: Bench) -> list[Observation]:
    """Run the program that binds every P/Invoke on the subject's platform, and return what it shows."""
    subject = bench.subject
    installed = restored_together(subject)
    if subject.platform is None:
        others = [name for name in runtime_ids(*installed) if not platforms_for(name)]
        raise MissingToolError(f"shipway cannot load libraries for {', '.join(others)}")
    dotnet = consumer.choose_machine(bench, subject.platform)
    program = bench.once("the binding program", lambda: _build(bench, dotnet, installed))
    machine = bench.machine
    bench.log.step(f"binding its P/Invokes on {machine.title}")
    restored = program.assembly.parent
    results = bench.new_folder() / "bindings.jsonl"
    present = [name for name in _assemblies(*installed) if (restored / f"{name}.dll").is_file()]
    surroundings = Surroundings.of_a_stranger(results.parent, subject.external)
    watchdog = Watchdog(subject.asked.timeout * machine.slowness)
    ending = program.run(bench, [machine.path(results), *present], surroundings, watchdog)
    if ending.status or ending.stopped:
        message = f"On {machine.title}, a program that only loads the package {ending.how}."
        fix = "see what its static constructors and its libraries do when they are loaded"
        raise TrialFailedError(message, fix, ending.output.excerpt())
    rows = list(map(json.loads, results.read_bytes().splitlines()))
    judge = Judge(restored, PLATFORMS[subject.platform], machine, subject, ending.output.excerpt())
    bindings = [Binding(**row) for row in rows if "module" in row]
    idle = [row["assembly"] for row in rows if row.get("loader_ran") is False]
    return [*judge.problems(bindings), *judge.unproved_loaders(idle, bindings)]


def _build(bench: Bench, dotnet: str, installed: Sequence[Installable]) -> consumer.Consumer:
    """Build the program that binds the P/Invokes. One build serves every platform."""
    bench.log.step("restoring it into a new project")
    names = [package.metadata.name for package in installed]
    needed = {name.lower() for package in installed for name, _ in package.metadata.dependencies}
    builder = consumer.ConsumerBuilder(bench, dotnet, installed, Dotnet(project="."))
    try:
        code = Path(__file__).with_name("templates") / "Binding.cs"
        return builder.from_program(code, names, needs_others=not needed.issubset(map(str.lower, names)))
    except BuildError as error:
        if found := _NOT_RESTORED.search(str(error)):
            raise (ToolError if found[1] == "NU1301" else MissingToolError)(
                f"it is not restored here: {found[2]}"
            ) from error
        fix = "correct the package's dependencies, or its .props and .targets files"
        raise TrialFailedError("A new project that refers to this package does not build.", fix, str(error)) from error
