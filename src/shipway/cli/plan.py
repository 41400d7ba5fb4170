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
    raise typer.Exit(planning.run(pipeline, format, matrix, tag, nightly, cell, verbose, built))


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
