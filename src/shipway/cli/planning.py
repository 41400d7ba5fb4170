"""What `shipway plan` does. Users run it while they edit a pipeline, so it starts without typer where it can."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shipway.ci.registry import CI_PROVIDERS
from shipway.cli.messages import load_pipeline, say
from shipway.cli.plain_arguments import PlainParser
from shipway.errors import UsageError, unknown_word
from shipway.printable import printable_lines

if TYPE_CHECKING:
    from shipway.pipeline.cells import Cell
    from shipway.pipeline.loading import Pipeline
    from shipway.pipeline.planning import Plan


def plain_options(arguments: list[str]) -> dict[str, Any] | None:
    """Parse the arguments of `plan` without typer, and return them for `run`, or None if typer has to read them."""
    parser = PlainParser()
    parser.add_argument("pipeline", type=Path)
    parser.add_argument("--format", choices=["text", "json"], default="text")
    parser.add_argument("--matrix", choices=CI_PROVIDERS)
    parser.add_argument("--tag", default="")
    parser.add_argument("--nightly", action=argparse.BooleanOptionalAction, default=False)
    parser.add_argument("--cell", action="append")
    parser.add_argument("--verbose", "-v", action="store_true")
    parser.add_argument("--from", dest="built", default="")
    return parser.options_in(arguments)


def run(
    pipeline: Path,
    format: str,
    matrix: str | None,
    tag: str,
    nightly: bool,
    cell: list[str] | None,
    verbose: bool,
    built: str,
) -> int:
    """Print the plan, and return the exit status."""
    from shipway.pipeline.planning import expand
    from shipway.pipeline.versions import check_tag

    loaded = load_pipeline(pipeline, nightly)
    planned = expand(loaded.release).without_secrets()
    if tag:
        check_tag(tag, loaded.release.settings.ci.tags, loaded.release.project.version)
    if matrix and planned.cells:
        from shipway.ci.feasibility import refuse_what_must_fail
        from shipway.ci.matrix import outputs

        refuse_what_must_fail(loaded, matrix)
        print(outputs(planned, matrix, _cells_to_leave_out(loaded, planned, built)))
        return 0
    by_id = {entry.id: entry for entry in planned.cells}
    if wrong := next((name for name in cell or () if name not in by_id), None):
        raise UsageError(unknown_word("cell", wrong, by_id))
    if format == "json":
        print(json.dumps(_document(loaded, planned, cell), indent=1))
    else:
        chosen = [by_id[name] for name in cell or ()]
        print(printable_lines("\n".join(_lines(loaded, planned, chosen, verbose))))
    return 0 if planned.cells else 3


def _document(pipeline: Pipeline, plan: Plan, cell_ids: list[str] | None) -> dict[str, Any]:
    """Return the plan as a JSON document, with the builder that each cell gets here. Any `cell_ids` limit its cells."""
    from shipway.release.choices import choose_all

    document = plan.to_json()
    choices = choose_all(pipeline, plan)
    document["cells"] = [
        row | {"builder": choices[row["id"]].builder, "unavailable": choices[row["id"]].obstacle}
        for row in document["cells"]
        if not cell_ids or row["id"] in cell_ids
    ]
    return document


def _lines(pipeline: Pipeline, plan: Plan, chosen: Sequence[Cell], verbose: bool) -> Iterator[str]:
    """Yield the plan as text. If any cells are `chosen`, only those are shown."""
    from shipway.cli import plan_text
    from shipway.release.choices import choose_all

    release = pipeline.release
    choices = choose_all(pipeline, plan)
    shown = chosen or plan.cells
    yield f"{release.project.name} ({release.project.backend}), {release.configuration.name}: {len(plan.cells)} cells"
    if chosen or verbose or len(plan.cells) <= plan_text.MOST_CELLS_IN_DETAIL:
        yield from plan_text.details(plan, shown, choices)
    else:
        yield from plan_text.grid(plan, choices)
    if not chosen:
        yield from plan_text.skipped(plan)
        yield from plan_text.ci_jobs(pipeline, plan)
    if any(variant.build_against for variant in release.settings.variants.values()):
        from shipway.builders.against import disk_needed

        yield from ("", needed) if (needed := disk_needed(release, shown)) else ()


def _cells_to_leave_out(pipeline: Pipeline, planned: Plan, built: str) -> set[str]:
    """Return the cells that a folder has already, or every cell for a nightly that is published."""
    if built:
        from shipway.release.manifest import read_manifest

        return {cell.id for cell in read_manifest(Path(built)).cells if cell.status == "built"}
    if pipeline.release.nightly:
        from shipway.publish.routing import Overrides
        from shipway.release import flow

        if flow.nightly_is_published(pipeline, Overrides(), Path("dist"), say):
            return {cell.id for cell in planned.cells}
    return set()
