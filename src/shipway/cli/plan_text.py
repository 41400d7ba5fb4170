"""A plan as text: each cell's specification, or one grid for a large matrix."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from shipway.builders.selection import Choice
from shipway.errors import UsageError
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan
from shipway.pipeline.project import lookup, read_toml
from shipway.pipeline.specifying import shown_flags, specify
from shipway.terminal import table
from shipway.wording import plural, some

MOST_CELLS_IN_DETAIL = 12


def details(pipeline: Pipeline, plan: Plan, cells: Sequence[Cell], choices: Mapping[str, Choice]) -> Iterator[str]:
    for cell in cells:
        spec = specify(plan.release, cell)
        yield ""
        yield _heading(cell, choices[cell.id])
        yield from (f"  {tool:<7}{' '.join(flags)}" for tool, flags in shown_flags(spec).items() if flags)
        yield from (f"  env    {name}={value}" for name, value in cell.environment.items())
        yield from (f"  step   {shlex.join(words)}" for words in (spec.steps.commands if spec.steps else ()))
        yield from (f"  with   {pin.requirement}{f' from {pin.index}' if pin.index else ''}" for pin in spec.against)
        yield from [f"  in     {cell.build_from}"] if cell.build_from else ()
        if spec.deployment_target:
            yield f"  macOS  {_oldest_macos(pipeline, cell, spec.deployment_target)}"
        if cell.needs:
            yield f"  from   {', '.join(cell.needs)}"


def _oldest_macos(pipeline: Pipeline, cell: Cell, usual: str) -> str:
    """Return a cell's deployment target in words, with any that the project's cibuildwheel settings state."""
    folder = pipeline.of_variant(cell.variant).project_folder
    stated = str(lookup(read_toml(folder / "pyproject.toml"), "tool", "cibuildwheel"))
    # cibuildwheel is slow to import, and it alone can say which of the project's overrides apply.
    if "MACOSX_DEPLOYMENT_TARGET" in stated and "MACOSX_DEPLOYMENT_TARGET" not in cell.environment:
        from shipway.adopt.cibuildwheel_settings import floor_of

        with suppress(UsageError):
            if (own := ".".join(map(str, floor_of(cell, folder)))) != usual:
                return f"as the project tells cibuildwheel ({own}), and {usual} under other builders"
    return f"{usual} or later"


def grid(plan: Plan, choices: Mapping[str, Choice]) -> Iterator[str]:
    """Yield the lines of a compact table of the plan, which shows the builder that each cell gets.

    It has a row for each variant and platform, and a column for each Python, as the end of a cell's id names it.
    """
    rows: dict[tuple[str, str], dict[str, str]] = {}
    obstacles: dict[str | None, int] = {}
    for cell in (cell for cell in plan.cells if cell.compiles):
        choice = choices[cell.id]
        entry = choice.builder or f"no ({obstacles.setdefault(choice.obstacle, len(obstacles) + 1)})"
        rows.setdefault((str(cell.variant), str(cell.platform)), {})[cell.id.rpartition("-")[2]] = entry
    columns = list(dict.fromkeys(column for entries in rows.values() for column in entries))
    body = [(*place, *(entries.get(column, "-") for column in columns)) for place, entries in rows.items()]
    yield from ("", table([("variant", "platform", *columns), *body])) if rows else ()
    yield from (f"({number}) cannot be built here: {obstacle}" for obstacle, number in obstacles.items())
    yield ""
    yield from (_heading(cell, choices[cell.id]) for cell in plan.cells if not cell.compiles)
    yield f"For a cell's flags and steps, add --cell {plan.cells[0].id}, or --verbose for all."


def skipped(plan: Plan) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for entry in plan.skipped:
        what = " ".join(filter(None, (entry.variant, entry.platform, entry.python)))
        by_reason.setdefault(entry.reason, []).append(what)
    yield from [""] if by_reason else []
    yield from (f"skipped {some(cells)}: {reason}" for reason, cells in by_reason.items())


def untested(obstacles: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Yield a line for each reason why tests or trials will not run here, from the reasons of each cell."""
    by_reason: dict[str, list[str]] = {}
    for cell, reasons in obstacles.items():
        for reason in reasons:
            by_reason.setdefault(reason, []).append(cell)
    yield from [""] if by_reason else []
    yield from (f"tests or trials of {some(cells)} will not run here: {reason}" for reason, cells in by_reason.items())


def _heading(cell: Cell, choice: Choice) -> str:
    here = f"builder: {choice.builder}" if choice.builder else f"cannot be built here: {choice.obstacle}"
    return f"{cell.id}  {cell.kind} {cell.name}  {here}"


def ci_jobs(pipeline: Pipeline, plan: Plan) -> Iterator[str]:
    """Yield a line that says how many build jobs the workflow will have, for a pipeline that is set up for CI."""
    if plan.release.settings.ci.install and not pipeline.defaults_to_this_machine:
        from shipway.ci.matrix import jobs, stages

        count = sum(len(jobs(plan, "github", stage)) for stage in stages(plan))
        yield from ("", f"On GitHub Actions, this plan has {plural(count, 'build job')}.")
