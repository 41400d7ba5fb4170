"""`shipway plan` and `shipway schema`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipway.cli.messages import load_pipeline, say
from shipway.cli.options import Format, FormatOption, Nightly, PipelineFile, ProviderName, Tag, print_json
from shipway.errors import UsageError, unknown_word
from shipway.printable import printable_lines

if TYPE_CHECKING:
    from shipway.pipeline.loading import Pipeline
    from shipway.pipeline.planning import Plan


def plan(
    pipeline: PipelineFile,
    format: FormatOption = Format.TEXT,
    matrix: Annotated[
        ProviderName | None, typer.Option(help="Print the build jobs as this CI service's outputs.")
    ] = None,
    tag: Tag = "",
    nightly: Nightly = False,
    cell: Annotated[list[str] | None, typer.Option(metavar="ID", help="Show only this cell. Repeatable.")] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every cell of a large plan, not a grid.")
    ] = False,
    built: Annotated[
        str, typer.Option("--from", metavar="DIR", help="With --matrix, leave out the cells that this folder has.")
    ] = "",
) -> None:
    """Show the cells, their flags, the builder that each gets here, and what is skipped."""
    from shipway import api
    from shipway.builders.against import disk_needed
    from shipway.ci.feasibility import refuse_what_must_fail
    from shipway.ci.matrix import outputs
    from shipway.cli import plan_text
    from shipway.pipeline.versions import check_tag
    from shipway.release.choices import choose_all

    loaded = load_pipeline(pipeline, nightly)
    planned = api.plan(loaded).without_secrets()
    if tag:
        check_tag(tag, loaded.release.settings.ci.tags, loaded.release.project.version)
    if matrix and planned.cells:
        refuse_what_must_fail(loaded, matrix)
        print(outputs(planned, matrix, _cells_to_leave_out(loaded, planned, built)))
        return
    by_id = {entry.id: entry for entry in planned.cells}
    if wrong := next((name for name in cell or () if name not in by_id), None):
        raise UsageError(unknown_word("cell", wrong, by_id))
    shown, choices = [by_id[name] for name in cell or by_id], choose_all(loaded, planned)
    if format == Format.JSON:
        document = planned.to_json()
        document["cells"] = [
            row | {"builder": choices[row["id"]].builder, "unavailable": choices[row["id"]].obstacle}
            for row in document["cells"]
            if not cell or row["id"] in cell
        ]
        print_json(document)
    else:
        project = loaded.release.project
        lines = [f"{project.name} ({project.backend}), {loaded.release.configuration.name}: {len(planned.cells)} cells"]
        if cell or verbose or len(planned.cells) <= plan_text.MOST_CELLS_IN_DETAIL:
            lines += plan_text.details(planned, shown, choices)
        else:
            lines += plan_text.grid(planned, choices)
        lines += () if cell else plan_text.skipped(planned)
        lines += ["", needed] if (needed := disk_needed(loaded.release, shown)) else []
        print(printable_lines("\n".join(lines)))
    raise typer.Exit(0 if planned.cells else 3)


def _cells_to_leave_out(pipeline: "Pipeline", planned: "Plan", built: str) -> set[str]:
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


class Document(StrEnum):
    PIPELINE = "pipeline"
    REPORT = "report"


def schema(document: Annotated[Document, typer.Argument(help="What to describe.")] = Document.PIPELINE) -> None:
    """Print the JSON Schema of a pipeline file, or of `check --format json`."""
    from importlib.resources import files

    from shipway.pipeline.schema import pipeline_schema

    if document == Document.PIPELINE:
        print_json(pipeline_schema())
    else:
        print(files("shipway.report").joinpath("report.schema.json").read_text(encoding="utf-8"), end="")
