"""Build a wheel with instrumentation, train it, and prove that the next build has applied the profile."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shipway import files
from shipway.builders import profiles
from shipway.builders.job import Job
from shipway.builders.steps.sharing import staged
from shipway.errors import BuildError
from shipway.machines.installable import read_installable
from shipway.machines.watchdog import Watchdog
from shipway.packages.wheel.making import make_wheel
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline import tuning
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.smoke_cases import Case
from shipway.pipeline.spec import BuildSpec
from shipway.trials.bench import Bench, TrialFailedError
from shipway.trials.smoke import prepared
from shipway.trials.subject import Asked, Subject

_IN_A_CONTAINER = PurePosixPath("/opt/shipway-profile")


def make_with_profile(job: Job, cases: list[Case]) -> tuple[list[Path], str]:
    """Build the wheel with instrumentation, train it and build it again. Return its files and the profile's digest."""
    spec = job.spec
    profile = job.work / "profile"
    seen = (_IN_A_CONTAINER if spec.in_container else profile).as_posix()
    files.write_text(profile / tuning.SCRIPT_NAME, tuning.SCRIPT)
    if container := spec.toolchain.container:
        container = replace(container, volumes=(*container.volumes, f"{profile}:{seen}:ro"))
        spec = replace(spec, toolchain=replace(spec.toolchain, container=container))

    job.log.step("building it with instrumentation")
    first = _changed(spec, lambda each: tuning.instrumenting(each, seen), "none yet")
    unsigned = spec.release.without_signing()
    # The project's own tests and audits are meant for the wheel that is shipped.
    untested = spec.variables | {f"CIBW_{name}_COMMAND_{spec.cell.target.os.upper()}": "" for name in ("TEST", "AUDIT")}
    instrumented = replace(job, spec=replace(first, release=unsigned, variables=untested), notes=[])
    with staged(instrumented):
        wheel = make_wheel(instrumented)[0]
        recorded = _trained(instrumented, wheel, cases, seen)
    unguided = _section_sizes(job, wheel)
    has_gcc, has_llvm = profiles.collect(recorded, profile, job)
    digest = files.digest([files.sha256(file) for file in sorted(profile.rglob("*")) if file.is_file()])
    # Nothing that was instrumented may be left for the next build to find.
    for folder in set(filter(Path.is_dir, job.work.iterdir())) - {profile}:
        files.remove_tree(folder)
    files.write_text(profile / tuning.SCRIPT_NAME, tuning.SCRIPT)

    job.log.step("building it with the profile")
    job = replace(job, spec=_changed(spec, lambda each: tuning.using(each, seen, has_gcc, has_llvm), digest))
    with staged(job):
        profiles.restore_for_msvc(profile, job.work)
        made = make_wheel(job)
    grown = _section_sizes(job, made[0]) - unguided
    if job.cell.target.os != "linux":
        job.notes.append("only on Linux can shipway prove from the bytes that the profile was applied")
    # LLVM marks no function as hot whose loop is all that ran often, but then it marks the others as cold.
    elif not (grown[tuning.HOT] or (has_llvm and grown[tuning.COLD])):
        raise BuildError(
            "the compiler did not apply the profile: it has sorted no function by its use. Both builds have to compile "
            "the same sources with the flags in CFLAGS and LDFLAGS. GCC finds a profile by the object file's path, "
            "so use Clang if the build's folder has a random name, as under pdm-backend"
        )
    return made, digest


def _changed(spec: BuildSpec, flags: Callable[[BuildSpec], Recipe], digest: str) -> BuildSpec:
    """Return the specification and that of its steps with further flags. All paths stay, as a profile goes by them."""
    # In a container, the steps inherit the wheel's flags.
    steps = spec.steps and _changed(spec.steps, (lambda _: Recipe()) if spec.in_container else flags, digest)
    return replace(spec, recipe=spec.recipe.then(flags(spec)), steps=steps, digests=spec.digests | {"profile": digest})


def _section_sizes(job: Job, wheel: Path) -> Counter[str]:
    sizes = Counter[str]()
    for _, image in WheelTree(wheel, job.folder("measured")).images():
        sizes.update({section.name: section.content.size for section in image.code})
    return sizes


def _trained(job: Job, wheel: Path, cases: list[Case], seen: str) -> Path:
    """Run the training cases on the instrumented wheel, and return the folder of what they have recorded."""
    project = job.sources.project_folder
    subject = Subject(
        read_installable(wheel),
        wheel.name,
        (),
        Asked(),
        (str(job.cell.python),),
        siblings=tuple(file for _, file in job.inputs),
        release=job.release,
        pipeline=Pipeline(project, project, job.release, (), False),
        sources=lambda: job.sources,
        against=tuple(pin.located(project) for pin in job.spec.against),
        image=job.spec.tools.get("image"),
        cases=tuple(cases),
    )
    bench = Bench(subject, job.folder("training"), job.log)
    bench.machine = bench.usual_machine()
    recorded = job.folder("training/recorded")
    for case in cases:
        try:
            ready = prepared(bench, case, bench.python(bench.machine))
        except TrialFailedError as error:
            raise BuildError(f"the wheel could not be installed for training:\n{error.observation.detail}") from error
        job.log.step(f"training it with {case.label}")
        surroundings = ready.surroundings.adding(profiles.redirecting(seen, recorded))
        ending = ready.run(surroundings, Watchdog(case.timeout, output_limit=math.inf))
        if ending.status:
            raise BuildError(f"the training run `{case.label}` {ending.how}:\n{ending.output.excerpt()}")
    return recorded
