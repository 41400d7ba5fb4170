"""The commands `shipway plan` and `shipway schema`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shipway.ci.registry import CI_PROVIDERS
from shipway.cli.messages import load_pipeline, print_json
from shipway.cli.options import FORMAT, NIGHTLY, PIPELINE, TAG
from shipway.cli.parsing import command, flag, option, repeated
from shipway.errors import UsageError, unknown_word
from shipway.internals.needless_imports import skip_for_planning
from shipway.terminal import printable_lines, table
from shipway.wording import plural

if TYPE_CHECKING:
    from shipway.adopt.plan_comparison import PlanChange
    from shipway.builders.selection import Choice
    from shipway.pipeline.cells import Cell
    from shipway.pipeline.loading import Pipeline
    from shipway.pipeline.planning import Plan


@command(
    PIPELINE,
    FORMAT,
    option("--matrix PROVIDER", "Print the build jobs for this CI service's workflow.", choices=CI_PROVIDERS),
    TAG,
    NIGHTLY,
    flag("--compare", "List what the plan gains and loses against the last release on the index that pip or uv uses."),
    repeated("--cell ID", "Show only the cell that has this id."),
    flag("--verbose -v", "Show the details of every cell, even in a large plan, which is otherwise shown as a grid."),
    option("--from DIR", "Make --matrix leave out the cells that this output folder has.", dest="built", default=""),
)
def plan(given: Namespace) -> int:
    """Show what a pipeline would build, without building it.

    This lists the build matrix as cells. A cell is one thing to build, such as the wheel for one Python on one
    platform. Each is shown with its compiler flags and the builder that it gets on this machine. The combinations that
    are skipped are listed too, with the reason.

    Example: shipway plan pipelines/release.yml --verbose
    """
    skip_for_planning()
    from shipway.pipeline.versions import check_tag

    loaded = load_pipeline(given.pipeline, given.nightly)
    planned = loaded.plan.without_secrets()
    if given.tag:
        check_tag(given.tag, loaded.release.settings.ci.tags, loaded.release.project.version)
    if given.matrix and planned.cells:
        from shipway.ci.feasibility import refuse_what_must_fail
        from shipway.ci.matrix import outputs

        refuse_what_must_fail(loaded, given.matrix)
        print(outputs(planned, given.matrix, _cells_to_leave_out(loaded, planned, given.built)))
        return 0
    by_id = {entry.id: entry for entry in planned.cells}
    if wrong := next((name for name in given.cell if name not in by_id), None):
        raise UsageError(unknown_word("cell", wrong, by_id))
    compared = []
    if given.compare:
        from shipway.adopt.plan_comparison import compare_with_the_last_release

        compared = list(compare_with_the_last_release(loaded))
    if given.format == "json":
        rows = [{"name": name, "version": last, "wheels": [c._asdict() for c in own]} for name, last, own in compared]
        print_json(_document(loaded, planned, given.cell) | ({"comparison": rows} if given.compare else {}))
    else:
        chosen = [by_id[name] for name in given.cell]
        print(printable_lines("\n".join(_lines(loaded, planned, chosen, given.verbose))))
        for name, last, changes in compared:
            print(printable_lines(_comparison(name, last, changes)))
    return 0 if planned.cells else 3


def _forecast(pipeline: Pipeline, plan: Plan) -> tuple[dict[str, Choice], dict[str, list[str]]]:
    from shipway.host.survey import surveying

    # Importing the builders takes about as long as the machine takes to answer.
    with surveying(plan.cells):
        from shipway.release.proving.forecast import choose_all, obstacles_to_testing
    choices = choose_all(pipeline, plan)
    return choices, obstacles_to_testing(plan, choices)


def _document(pipeline: Pipeline, plan: Plan, cell_ids: list[str]) -> dict[str, Any]:
    """Return the plan as a JSON document, with the builder that each cell gets here. Any `cell_ids` limit its cells."""
    document = plan.to_json()
    choices, untested = _forecast(pipeline, plan)
    document["cells"] = [
        row
        | {
            "builder": choices[row["id"]].builder,
            "unavailable": choices[row["id"]].obstacle,
            "untested": untested[row["id"]],
        }
        for row in document["cells"]
        if not cell_ids or row["id"] in cell_ids
    ]
    return document


def _lines(pipeline: Pipeline, plan: Plan, chosen: Sequence[Cell], verbose: bool) -> Iterator[str]:
    """Yield the plan as text. If any cells are `chosen`, only those are shown."""
    choices, untested = _forecast(pipeline, plan)
    from shipway.cli import plan_text

    release = pipeline.release
    shown = chosen or plan.cells
    yield f"{release.project.name} ({release.project.backend}), {release.configuration.name}: {len(plan.cells)} cells"
    if chosen or verbose or len(plan.cells) <= plan_text.MOST_CELLS_IN_DETAIL:
        yield from plan_text.details(pipeline, plan, shown, choices)
    else:
        yield from plan_text.grid(plan, choices)
    yield from plan_text.untested({cell.id: untested[cell.id] for cell in shown})
    if not chosen:
        yield from plan_text.skipped(plan)
        yield from plan_text.ci_jobs(pipeline, plan)
    if any(variant.build_against for variant in release.settings.variants.values()):
        from shipway.builders.against import disk_needed

        yield from ("", needed) if (needed := disk_needed(release, shown)) else ()


def _comparison(name: str, version: str | None, changes: Sequence[PlanChange]) -> str:
    if version is None:
        return f"\nThe index has no release of {name} to compare with."
    alike: dict[tuple[str, str], list[str]] = {}
    for change in (change for change in changes if change.change != "keeps"):
        alike.setdefault((f"  {change.change}", change.platform), []).append(change.python)
    kept = (
        f"{sum(bool(c.file and c.cell) for c in changes)} of its {plural(sum(bool(c.file) for c in changes), 'wheel')}"
    )
    rows: list[tuple[str, ...]] = [
        (*key, ", ".join(dict.fromkeys(versions))) for key, versions in sorted(alike.items())
    ]
    return f"\nAgainst {name} {version} on the index, this plan keeps {kept}." + (f"\n{table(rows)}" if rows else "")


def _cells_to_leave_out(pipeline: Pipeline, planned: Plan, built: str) -> set[str]:
    """Return the cells that a folder has already, or every cell for a nightly that is published."""
    if built:
        from shipway.release.manifest import read_manifest

        return {cell.id for cell in read_manifest(Path(built)).cells if cell.status == "built"}
    if pipeline.release.nightly:
        from shipway.publish.routing import Overrides
        from shipway.release.checkout import Checkout
        from shipway.release.publishing import nightly

        if nightly.is_published(Checkout(pipeline, Path("dist")), Overrides()):
            return {cell.id for cell in planned.cells}
    return set()


@command(
    option("document DOCUMENT", "What to describe.", choices=("pipeline", "report"), nargs="?", default="pipeline")
)
def schema(given: Namespace) -> None:
    """Print the JSON Schema of a pipeline file or of a report.

    An editor can use the pipeline's schema to complete and validate the YAML. The report's schema describes the output
    of `shipway check --format json`.

    Example: shipway schema pipeline > pipeline.schema.json
    """
    from importlib.resources import files

    from shipway.pipeline.schema import pipeline_schema

    if given.document == "pipeline":
        print_json(pipeline_schema())
    else:
        print(files("shipway.report").joinpath("report.schema.json").read_text(encoding="utf-8"), end="")
