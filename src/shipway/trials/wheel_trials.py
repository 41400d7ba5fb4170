"""The four trials of a wheel, on one Python."""

import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from shipway import files
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host.processes import Log
from shipway.pipeline import baselines
from shipway.pipeline.accelerators import says_there_is_no_gpu
from shipway.pipeline.platforms import PLATFORMS
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import THIS_MACHINE, Problem, Trial
from shipway.rules.wheel_format import holds_nothing
from shipway.secrets import hide_in_command
from shipway.smoke.installing import Environment, Request
from shipway.smoke.machines import Machine, machine_for, shortcoming_of_wine
from shipway.smoke.oldest_machine import oldest_machine
from shipway.smoke.pythons import first_available
from shipway.smoke.wheels import Wheel
from shipway.trials import musl, outcomes
from shipway.trials.borrowing import borrowed_libraries
from shipway.trials.contents import Contents, Step
from shipway.trials.diagnosis import fix_for_death
from shipway.trials.importing import Importer, Imports
from shipway.trials.outcomes import NothingToTryError, TrialFailedError
from shipway.trials.probing import Probe
from shipway.trials.settings import Settings
from shipway.wording import some

_STOPS = (MissingToolError, ToolError, TrialFailedError)


class WheelTrials:
    """The trials of one wheel: clean, lowest, oldest-machine and nothing-borrowed."""

    def __init__(self, wheel: Wheel, pythons: Sequence[str], settings: Settings, work: Path, log: Log) -> None:
        """Prepare the trials of a wheel, which run on the first of `pythons` that can be found or fetched."""
        self._wheel = wheel
        self._settings = settings
        self._work = work
        self._log = log
        self._pythons = list(pythons)
        self._machine = THIS_MACHINE
        """The title of the machine on which the current trial runs."""
        self._installed: Environment | Exception | None = None
        """The clean trial's environment, or why there is none."""
        self._contents_by_site: dict[Path, Contents] = {}

    def run(self) -> Iterator[Trial]:
        """Run each trial that the settings select, and yield its result."""
        for name, attempt in (
            ("clean", self._clean),
            ("lowest", self._lowest),
            ("oldest-machine", self._oldest_machine),
            ("nothing-borrowed", self._nothing_borrowed),
        ):
            if name in self._settings.trials:
                self._log.step(f"the {name} trial")
                result: Sequence[Problem] | Exception
                try:
                    result = attempt()
                except _STOPS as error:
                    result = error
                is_loader = self._machine == musl.TITLE
                python = None if is_loader else next(iter(self._pythons), None)
                yield outcomes.concluded(name, self._machine, python, self._settings, result)
                self._machine = THIS_MACHINE

    def _clean(self) -> list[Problem]:
        """Install the wheel in a new environment, import every module, run the commands, and return the problems."""
        environment = self._clean_environment()
        problems = self._problems_of_a_clean_import
        return problems if self._main_packages_failed(problems) else [*problems, *self._run_commands(environment)]

    def _lowest(self) -> list[Problem]:
        """Import the wheel with the lowest allowed versions of its direct dependencies, and return the problems."""
        if not any("extra" not in text.partition(";")[2] for text in self._wheel.metadata.requires):
            raise NothingToTryError("it has no dependencies")
        clean = self._working_environment()
        environment = self._install(clean.machine, lowest=True)
        newest = clean.versions()
        lowered = {name: version for name, version in environment.versions().items() if newest.get(name) != version}
        if not lowered:
            return []

        def attempt() -> list[Problem]:
            """Repeat the imports that worked in the clean trial, and name the lowered dependencies in each problem."""
            where = "with the lowest versions of its dependencies"
            imports = self._import(environment, self._steps_that_worked(self._contents(clean).steps), where, True)
            return [
                _blame_lowered_dependencies(problem, imports, lowered, environment.site) for problem in imports.problems
            ]

        return outcomes.remembered("lowest", [self._cache_key(environment), newest], self._settings, attempt)

    def _oldest_machine(self) -> list[Problem]:
        """Import the wheel's native code on the oldest Linux machine that its tag promises, and return the problems.

        The machine is emulated. A musllinux wheel is only checked with musl's loader.
        """
        target = self._wheel.target
        settings = self._settings
        if target is None:
            raise NothingToTryError("its tag promises no particular machine")
        if target.os != "linux":
            raise NothingToTryError("only an old Linux machine can be emulated")
        if target.musl:
            self._machine = musl.TITLE
            return list(
                musl.bind_symbols(self._wheel, self._new_folder(), settings.external, settings.timeout, self._log)
            )
        self._machine = "the oldest machine"
        machine = oldest_machine(target, settings.baselines, self._log)
        has_clean_results = False
        if "clean" in settings.trials and isinstance(self._installed, Environment | TrialFailedError):
            self._working_environment()
            has_clean_results = True
        environment = self._install(machine)
        steps = _native_steps(self._contents(environment).steps)

        def attempt() -> list[Problem]:
            """Import the top-level packages and the extensions on the emulated machine, and return the problems."""
            chosen = self._steps_that_worked(steps) if has_clean_results else steps
            if machine.conda_platform is None:
                # This writes the bytecode, which takes many times as long under qemu.
                with self._probe(environment) as probe:
                    probe.run(chosen, emulated=False)
            return self._import(environment, chosen, f"on {machine.title}").problems

        problems = outcomes.remembered(
            "oldest-machine", [self._cache_key(environment), has_clean_results], settings, attempt
        )
        return (
            problems if any(p.severity == "error" for p in problems) else [*problems, *self._run_commands(environment)]
        )

    def _nothing_borrowed(self) -> list[Problem]:
        """Return a problem for each library that the wheel loads from this machine, and that users may lack."""
        if (target := self._wheel.target) and target.os != "linux":
            raise NothingToTryError("the loaded libraries can be listed only on Linux")
        environment = self._working_environment()
        if not (platform := environment.machine.platform) or platform.os != "linux":
            raise NothingToTryError("the loaded libraries can be listed only on Linux")

        def attempt() -> list[Problem]:
            """Return the problems with the libraries that the clean trial's imports loaded from this machine."""
            contents = self._contents(environment)
            imports = self._clean_imports
            with self._probe(environment) as probe:
                return list(borrowed_libraries(contents, imports, probe, self._settings.external))

        return outcomes.remembered("nothing-borrowed", self._cache_key(environment), self._settings, attempt)

    def _clean_environment(self) -> Environment:
        """Return the clean trial's environment, installing the wheel on the first call.

        A failure is raised each time.
        """
        if self._installed is None:
            try:
                target = self._wheel.target
                if target and not target.platform:
                    raise MissingToolError(f"this machine cannot run code for {target.label}")
                self._installed = self._install(machine_for(PLATFORMS[str(target.platform)] if target else None))
            except _STOPS as error:
                self._installed = error
        if isinstance(self._installed, Exception):
            raise self._installed
        self._machine = self._installed.machine.title
        return self._installed

    def _working_environment(self) -> Environment:
        """Return the clean trial's environment, for a trial that makes sense only if the package imports there.

        If the package does not, raise an error that marks the current trial as not run.
        """
        with suppress(TrialFailedError):
            if not self._main_packages_failed(self._problems_of_a_clean_import):
                return self._clean_environment()
        stop = NothingToTryError if "clean" in self._settings.trials else MissingToolError
        raise stop("the package fails the clean trial")

    @cached_property
    def _problems_of_a_clean_import(self) -> list[Problem]:
        """Return the problems from importing every module in the clean environment.

        They come from the cache if the same trial has passed before.
        """
        environment = self._clean_environment()
        if not self._contents(environment).steps:
            return _problems_without_modules(self._wheel)
        return outcomes.remembered(
            "clean", self._cache_key(environment), self._settings, lambda: self._clean_imports.problems
        )

    @cached_property
    def _clean_imports(self) -> Imports:
        """Import every module in the clean environment, and return the full record of what happened."""
        environment = self._clean_environment()
        return self._import(environment, self._contents(environment).steps, f"on {environment.machine.title}")

    def _main_packages_failed(self, problems: Sequence[Problem]) -> bool:
        """Return whether `problems` have an error, and show that all of the wheel's main packages failed to import."""
        main = self._contents(self._clean_environment()).main_packages
        failed = {module for problem in problems for module in problem.modules}
        return all(step.module in failed for step in main) and any(p.severity == "error" for p in problems)

    def _steps_that_worked(self, steps: Sequence[Step]) -> list[Step]:
        """Return those of `steps` that did not fail in the clean trial, and do not lie in a package that did."""
        failed = [module for problem in self._problems_of_a_clean_import for module in problem.modules]
        return [step for step in steps if not any(map(step.lies_in, failed)) and str(step) not in failed]

    def _install(self, machine: Machine, lowest: bool = False) -> Environment:
        """Install the wheel into a new environment on `machine`, and return that environment.

        `lowest` asks for the lowest versions of the direct dependencies. A failed install raises TrialFailedError if
        the wheel is at fault, and ToolError if not.
        """
        self._machine = machine.title
        settings = self._settings
        if not self._pythons:
            raise MissingToolError("the wheel is for none of the Pythons that can be tried")
        python = first_available(self._pythons, machine, self._log)
        self._pythons = [python.version]
        clean = self._installed if isinstance(self._installed, Environment) else None
        request = Request(
            self._wheel,
            settings.siblings,
            () if lowest else settings.requirements,
            lowest=lowest,
            from_source=clean.built_without_a_compiler() if clean else (),
            against=settings.against,
        )
        try:
            environment = Environment(python, machine, self._new_folder(), self._log)
        except BuildError as error:
            raise ToolError(f"uv cannot use Python {python.version}: {outcomes.installer_output(error)}") from error
        try:
            environment.install(request)
        except BuildError as error:
            words = outcomes.installer_output(error)
            # Here dependencies have to come as wheels, which their makers need not offer.
            if lowest or machine.is_emulated or not outcomes.is_the_packages_fault(error):
                raise ToolError(f"it could not be installed on {machine.title}: {words}") from error
            fix = "correct the wheel or its requirements, as the installer says"
            raise TrialFailedError(f"It does not install on Python {python.version}.", fix, words) from error
        return environment

    def _import(
        self, environment: Environment, steps: Sequence[Step], where: str, worked_before: bool = False
    ) -> Imports:
        """Import the steps' modules in an environment, and return what happened.

        Raise MissingToolError if no main package imports and the wheel is not at fault. `where` completes "fails ..."
        in messages.
        """
        with self._probe(environment) as probe:
            importer = Importer(self._contents(environment), probe, self._settings.external, where, worked_before)
            imports = importer.run(steps)
        if imports.obstacle and not any(problem.severity == "error" for problem in imports.problems):
            raise MissingToolError(imports.obstacle)
        return imports

    def _run_commands(self, environment: Environment) -> Iterator[Problem]:
        """Run the user's commands in an environment, and yield a problem for each one that fails."""
        for words in self._settings.commands:
            shown = f"`{shlex.join(hide_in_command(words))}` fails on {environment.machine.title}"
            try:
                with self._probe(environment) as probe:
                    ending = probe.run_command(words)
            except BuildError as error:
                fix = "name the package that brings the program with --with"
                yield Problem("error", f"{shown}: {str(error).partition(', which holds')[0]}.", fix)
                continue
            if lack := shortcoming_of_wine(ending.output.tail):
                raise MissingToolError(lack)
            if ending.status and says_there_is_no_gpu(ending.output.tail):
                yield Problem("note", f"{shown}, as it needs a GPU.", "run it on a machine that has one")
            elif ending.status:
                fix = fix_for_death(ending) if ending.status < 0 else FIXES["another fault"]
                yield Problem("error", f"{shown}: it {ending.how}.", fix, ending.output.excerpt() or None)

    @contextmanager
    def _probe(self, environment: Environment) -> Iterator[Probe]:
        """Yield a probe that imports modules in this environment, while its machine's session is open."""
        with environment.machine.session(self._log) as session:
            yield Probe(environment, session, self._settings.external, self._settings.timeout, self._log)

    def _contents(self, environment: Environment) -> Contents:
        """Return the wheel's modules and scripts as installed in this environment, read only once."""
        if environment.site not in self._contents_by_site:
            self._contents_by_site[environment.site] = Contents(self._wheel, environment.site)
        return self._contents_by_site[environment.site]

    def _cache_key(self, environment: Environment) -> object:
        """Return a trial's cache key: the wheel's hash, what is installed beside it, the machine and the Python."""
        siblings = [files.sha256(file) for file in self._settings.siblings if _name_of(file) in environment.versions()]
        return [self._sha256, environment.versions(), siblings, environment.machine, environment.python]

    @cached_property
    def _sha256(self) -> str:
        return files.sha256(self._wheel.file)

    def _new_folder(self) -> Path:
        """Create and return a new empty folder in the work folder."""
        return Path(tempfile.mkdtemp(dir=self._work))


def _name_of(wheel: Path) -> str:
    """Return the normalized distribution name from a wheel's file name."""
    return canonicalize_name(wheel.name.partition("-")[0])


def _native_steps(steps: Sequence[Step]) -> list[Step]:
    """Return the steps for the top-level packages, and for the extensions and the packages that hold them.

    An extension that is named for a processor, such as one for AVX2, is left out.
    """
    extensions = [step for step in steps if step.is_extension and not baselines.names_a_cpu(step.module)]
    wanted = (step for step in steps if not (step.script or step.is_sample))
    return [step for step in wanted if step.is_top or any(other.lies_in(step.module) for other in extensions)]


def _problems_without_modules(wheel: Wheel) -> list[Problem]:
    """Return the problem for a wheel with nothing to import: an error if it holds nothing of use, or else a note."""
    content = [member for member in wheel.members if not member.partition("/")[0].endswith(".dist-info")]
    if not holds_nothing(content, wheel.metadata):
        return [Problem("note", "It has no module, so it was only installed.", "none is needed, if that is meant")]
    fix = f"{FIXES['a module or file of its own']}. If it is meant to hold no code, waive this"
    return [
        Problem(
            "error", "The wheel holds nothing to import or run.", fix, (content and f"It has {some(content)}.") or None
        )
    ]


def _blame_lowered_dependencies(problem: Problem, imports: Imports, lowered: dict[str, str], site: Path) -> Problem:
    """Return a problem of the "lowest" trial as a warning that names the lowered dependencies behind it.

    These are the ones that the exception mentions, or else all of them. A note is returned unchanged.
    """
    if problem.severity == "note":
        return problem
    evidence = str([attempt.raised for step, attempt in imports.attempts.items() if step.module in problem.modules[:1]])
    mentioned = [
        name
        for found in distributions(path=[str(site)])
        if (name := canonicalize_name(found.name)) in lowered
        and any(
            re.search(rf"\b{re.escape(top)}\b", evidence)
            for top in {f.parts[0].partition(".")[0] for f in found.files or ()} - {"", "__pycache__"}
        )
    ]
    versions = some([f"{name} {lowered[name]}" for name in mentioned or lowered], 6)
    message = problem.message.replace("the lowest versions of its dependencies", versions)
    symbol = mentioned[0] if mentioned else None
    return replace(problem, severity="warning", message=message, fix=FIXES["a lower bound"], symbol=symbol)
