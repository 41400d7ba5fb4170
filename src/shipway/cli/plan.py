"""`shipway plan` and `shipway schema`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from shipway.cli.messages import load_pipeline, say
from shipway.cli.options import Format, FormatOption, Nightly, PipelineFile, ProviderName, Tag, print_json
from shipway.printable import printable_lines

if TYPE_CHECKING:
    from shipway.pipeline.loading import Pipeline


def plan(
    pipeline: PipelineFile,
    format: FormatOption = Format.TEXT,
    matrix: Annotated[
        ProviderName | None, typer.Option(help="Print the build jobs as this CI service's outputs.")
    ] = None,
    tag: Tag = "",
    nightly: Nightly = False,
) -> None:
    """Show the cells, their flags, the builder that each gets here, and what is skipped."""
    from shipway import api
    from shipway.ci.feasibility import refuse_what_must_fail
    from shipway.ci.matrix import outputs
    from shipway.pipeline.versions import check_tag
    from shipway.release.choices import choose_all

    loaded = load_pipeline(pipeline, nightly)
    planned = api.plan(loaded).without_secrets()
    if tag:
        check_tag(tag, loaded.release.settings.ci.tags, loaded.release.project.version)
    if matrix and planned.cells:
        refuse_what_must_fail(loaded, matrix)
        print(outputs(planned, matrix, is_needed=not (nightly and _nightly_is_published(loaded))))
        return
    choices = choose_all(loaded, planned)
    if format == Format.JSON:
        document = planned.to_json()
        for cell in document["cells"]:
            cell |= {"builder": choices[cell["id"]].builder, "unavailable": choices[cell["id"]].obstacle}
        print_json(document)
    else:
        project = loaded.release.project
        lines = [f"{project.name} ({project.backend}), {loaded.release.configuration.name}: {len(planned.cells)} cells"]
        for cell in planned.cells:
            choice = choices[cell.id]
            here = f"builder: {choice.builder}" if choice.builder else f"cannot be built here: {choice.obstacle}"
            lines += ["", f"{cell.id}  {cell.kind} {cell.name}  {here}"]
            lines += [f"  {tool:<7}{' '.join(flags)}" for tool, flags in planned.flags(cell).items() if flags]
            lines += [f"  env    {name}={value}" for name, value in cell.environment.items()]
            if cell.needs:
                lines.append(f"  from   {', '.join(cell.needs)}")
        if planned.skipped:
            lines.append("")
        for skipped in planned.skipped:
            what = " ".join(filter(None, (skipped.variant, skipped.platform, skipped.python)))
            lines.append(f"skipped {what}: {skipped.reason}")
        print(printable_lines("\n".join(lines)))
    raise typer.Exit(0 if planned.cells else 3)


def _nightly_is_published(pipeline: "Pipeline") -> bool:
    from shipway.publish.routing import Overrides
    from shipway.release import flow

    return flow.nightly_is_published(pipeline, Overrides(), say)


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
