"""The commands `shipway plan` and `shipway schema`."""

from enum import StrEnum
from typing import Annotated

import typer

from shipway.cli import planning
from shipway.cli.options import Format, FormatOption, Nightly, PipelineFile, ProviderName, Tag, print_json


def plan(
    pipeline: PipelineFile,
    format: FormatOption = Format.TEXT,
    matrix: Annotated[
        ProviderName | None,
        typer.Option(
            help="Print the build matrix jobs as outputs for this CI service. The generated workflow uses this."
        ),
    ] = None,
    tag: Tag = "",
    nightly: Nightly = False,
    cell: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Show only the cell that has this id. You can repeat this option."),
    ] = None,
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose",
            "-v",
            help="Show the details of every cell, even in a large plan, which is otherwise shown as a grid.",
        ),
    ] = False,
    built: Annotated[
        str,
        typer.Option(
            "--from", metavar="DIR", help="Make --matrix leave out the cells that this output folder already has."
        ),
    ] = "",
) -> None:
    """Show what a pipeline would build, without building it.

    This lists the build matrix as cells. A cell is one thing to build, such as the wheel for one Python on one
    platform. Each is shown with its compiler flags and the builder that it gets on this machine. The combinations that
    are skipped are listed too, with the reason.

    Example: shipway plan pipelines/release.yml --verbose
    """
    raise typer.Exit(planning.run(pipeline, format, matrix, tag, nightly, cell, verbose, built))


class Document(StrEnum):
    PIPELINE = "pipeline"
    REPORT = "report"


def schema(
    document: Annotated[
        Document, typer.Argument(help="Describe the pipeline file, or the JSON report.")
    ] = Document.PIPELINE,
) -> None:
    """Print the JSON Schema of a pipeline file or of a report.

    An editor can use the pipeline's schema to complete and validate the YAML. The report's schema describes the output
    of `shipway check --format json`.

    Example: shipway schema pipeline > pipeline.schema.json
    """
    from importlib.resources import files

    from shipway.pipeline.schema import pipeline_schema

    if document == Document.PIPELINE:
        print_json(pipeline_schema())
    else:
        print(files("shipway.report").joinpath("report.schema.json").read_text(encoding="utf-8"), end="")
