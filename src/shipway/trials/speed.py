"""The trial `speed`: the user's benchmarks take no longer on the package than on the previous release."""

import time
from dataclasses import replace
from itertools import count

from packaging.utils import canonicalize_name

from shipway.errors import BuildError, MissingToolError, ShipwayError, ToolError
from shipway.machines.gpu import why_no_gpu
from shipway.machines.installable import readable
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.smoke_cases import Case
from shipway.rules.speed import FIXES
from shipway.rules.trial_results import Observation, Timing
from shipway.trials.bench import Bench, NothingToTryError, Trial, TrialFailedError
from shipway.trials.dotnet import binding_program, consumer
from shipway.trials.previous import previous_bench
from shipway.trials.smoke import Prepared, prepared
from shipway.trials.subject import Subject
from shipway.trials.timing import Times, estimate, timed
from shipway.wording import some

# A comparison ends without an answer once it has had this much time, and this many runs on each release.
_SECONDS = 100
_RUNS = 20


def _parts(subject: Subject) -> list[Subject]:
    """Return the subject once for each of its benchmarks, which is then its one case."""
    kind = subject.package.kind
    is_used = kind == "wheel" or (kind == "nuget" and subject.asked.benchmarks and binding_program.parts(subject))
    typed = [case for case in subject.asked.benchmarks if is_used and bool(case.program) == (kind == "nuget")]
    return [
        replace(subject, cases=(case,), part=case.label, pythons=case.pythons or subject.pythons)
        for case in (*subject.benchmarks, *typed)
    ]


def _run(bench: Bench) -> list[Observation]:
    case = bench.subject.cases[0]
    if bench.subject.previous is None:
        raise MissingToolError("there is no previous release to time it against. Name one with --previous")
    if case.program:
        consumer.choose_machine(bench, case.platform)
    else:
        bench.machine = bench.usual_machine()
    if not bench.machine.is_this_one:
        raise MissingToolError(f"nothing is timed on {bench.machine.title}")
    if case.gpu and (no_gpu := why_no_gpu(case.accelerator, bench.machine)):
        raise MissingToolError(no_gpu)
    python = None if case.program else bench.python(bench.machine)
    try:
        earlier = previous_bench(bench, python.version if python else "")
    except ShipwayError as error:
        raise MissingToolError(f"the previous release could not be fetched: {error}") from error
    if earlier is None:
        # A pipeline's new platform has nothing to be timed against, but a typed --benchmark is owed an answer.
        kind = MissingToolError if case in bench.subject.asked.benchmarks else NothingToTryError
        raise kind("the previous release has no package that installs in this one's place")
    new = prepared(bench, case, python)
    bench.timings = _compared(bench, new, _alike(earlier, case, python, new), earlier.subject.package.file.name)
    slower = [timing for timing in bench.timings if timing.verdict == "slower"]
    if not slower and (unknown := [f"{t.name} takes {t.figures}" for t in bench.timings if t.verdict == "unknown"]):
        raise MissingToolError(f"After {bench.timings[0].runs} runs, {some(unknown)} times as long")
    return list(map(_as_an_error, slower))


def _alike(earlier: Bench, case: Case, python: Interpreter | None, new: Prepared) -> Prepared:
    """Prepare the case for the previous release, with the new one's dependencies unless it excludes them."""
    subject = earlier.subject
    own = {canonicalize_name(package.metadata.name) for package in readable(subject.siblings)}
    same = (f"{name}=={version}" for name, version in new.installed.items() if canonicalize_name(name) not in own)
    for attempt in (replace(case, needs=replace(case.needs, requires=(*case.needs.requires, *same))), case):
        try:
            return prepared(earlier, attempt, python)
        except ToolError:
            raise
        except (BuildError, TrialFailedError) as error:
            earlier.log.step(f"{subject.package.file.name} cannot be used with the same dependencies: {error}")
    raise MissingToolError(f"{subject.package.file.name} cannot be installed, or the benchmark does not build with it")


def _compared(bench: Bench, new: Prepared, old: Prepared, previous: str) -> list[Timing]:
    """Run the benchmark on both releases in turns, until one case is clearly slower or none can be."""
    case = bench.subject.cases[0]

    def times_of(ready: Prepared) -> Times:
        times, ending = timed(ready, case.timeout)
        if ending.status and ready is new:
            message = f"The benchmark `{case.label}` {ending.how}."
            raise TrialFailedError(message, FIXES["a failing benchmark"], ending.output.excerpt())
        if not times:
            raise MissingToolError(f"with {previous}, the benchmark {ending.how}: {ending.output.excerpt()}")
        return times

    bench.log.step(f"timing {case.label} against {previous}")
    started = time.monotonic()
    # The first runs only fill the caches of the system and of Python.
    pairs: dict[str | None, list[tuple[float, float]]] = {name: [] for name in times_of(new)}
    pairs = {name: [] for name in times_of(old) if name in pairs}
    for runs in count(1):
        # Each goes first in every other round, so that a machine that speeds up or slows down favours neither.
        now, before = (times_of(new), times_of(old)) if runs % 2 else (times_of(old), times_of(new))[::-1]
        if not (pairs and pairs.keys() <= now.keys() & before.keys()):
            raise MissingToolError(f"the benchmark does not report the same cases with {previous}, or in every run")
        for name, own in pairs.items():
            own.append((now[name], before[name]))
        estimates = {name: estimate(own, len(pairs)) for name, own in pairs.items()}
        timings = [Timing(case.label, name, *e, runs, case.tolerance, previous) for name, e in estimates.items() if e]
        verdicts = {timing.verdict for timing in timings}
        is_over = runs >= _RUNS and time.monotonic() - started > _SECONDS
        is_clear = runs >= case.fewest_runs and ("slower" in verdicts or verdicts == {"passed"})
        if timings and (is_clear or is_over):
            break
    return timings


def _as_an_error(timing: Timing) -> Observation:
    detail = (
        f"{timing.name} takes {timing.figures} times as long as with {timing.previous}, over {timing.runs} runs. "
        f"The tolerance is {timing.tolerance * 100:g}%."
    )
    return Observation(
        "error", "This is slower than the previous release.", FIXES["slower"], detail, symbol=timing.name
    )


TRIAL = Trial(_run, _parts)
