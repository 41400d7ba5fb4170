"""Build a wheel with instrumentation, train it, and prove that the next build has applied the profile."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath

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

PROFILE = "the profile"
"""The name of the profile's digest in a specification."""
_IN_A_CONTAINER = PurePosixPath("/opt/shipway-profile")
# Importing a small module runs nothing this often.
_FEWEST_COUNTS = 10


def with_profile(job: Job, cases: list[Case]) -> Job:
    """Build the job's wheel with instrumentation, run the training cases, and return the job that uses the profile."""
    spec = job.spec
    profile = job.work / "profile"
    seen: PurePath = _IN_A_CONTAINER if spec.in_container else profile
    job.log.step("building it with instrumentation")
    first = _changed(spec, lambda each: tuning.instrumenting(each, seen.as_posix()))
    unsigned = replace(spec.release, settings=spec.release.settings.model_copy(update={"sign": None}))
    # The project's own tests and audits are meant for the wheel that is shipped.
    untested = spec.variables | {f"CIBW_{name}_COMMAND_{spec.cell.target.os.upper()}": "" for name in ("TEST", "AUDIT")}
    instrumented = replace(job, spec=replace(first, release=unsigned, variables=untested), notes=[])
    with staged(instrumented):
        recorded = _trained(instrumented, make_wheel(instrumented)[0], cases, seen)
    if profiles.highest_count(recorded, job) < _FEWEST_COUNTS:
        raise BuildError(
            "the training run reached no native code, or the build ignored the flags that instrument it. Under "
            '"pgo", name a command that works the compiled modules hard, and let the build read CFLAGS and LDFLAGS'
        )
    has_gcc_counts, has_llvm_counts = (any(recorded.rglob(pattern)) for pattern in ("*.gcda", "*.profdata"))
    files.remove_tree(profile)
    recorded.rename(profile)
    profiles.keep_for_msvc(job.work, profile)
    # Nothing that was instrumented may be left for the next build to find.
    for folder in set(job.work.iterdir()) - {profile}:
        files.remove_tree(folder) if folder.is_dir() else folder.unlink()
    digest = files.digest([files.sha256(file) for file in sorted(profile.rglob("*")) if file.is_file()])
    files.write_text(profile / "hot.ld", tuning.HOT_SCRIPT)
    job.log.step("building it with the profile")
    second = _changed(spec, lambda each: tuning.using(each, seen.as_posix(), has_gcc_counts, has_llvm_counts), digest)
    if container := second.toolchain.container:
        container = replace(container, volumes=(*container.volumes, f"{profile}:{_IN_A_CONTAINER}:ro"))
        second = replace(second, toolchain=replace(second.toolchain, container=container))
    return replace(job, spec=second)


def _changed(spec: BuildSpec, flags: Callable[[BuildSpec], Recipe], digest: str = "") -> BuildSpec:
    """Return the specification and that of its steps with further flags. All paths stay, as a profile goes by them."""
    steps = spec.steps and _changed(spec.steps, flags, digest)
    return replace(spec, recipe=spec.recipe.then(flags(spec)), steps=steps, digests=spec.digests | {PROFILE: digest})


def _trained(job: Job, wheel: Path, cases: list[Case], seen: PurePath) -> Path:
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


def require_applied(job: Job, wheel: Path) -> None:
    """Raise BuildError unless a binary of a Linux wheel has functions that the compiler has marked as hot."""
    if job.cell.target.os != "linux":
        job.notes.append("only on Linux can shipway prove from the bytes that the profile was applied")
    elif not any(
        section.name == tuning.HOT_SECTION
        for _, image in WheelTree(wheel, job.folder("profiled")).images()
        for section in image.code
    ):
        raise BuildError(
            "the compiler did not apply the profile: no function is marked as hot. Both builds have to compile the "
            "same sources with the flags in CFLAGS and LDFLAGS, and in folders that have no random names"
        )
