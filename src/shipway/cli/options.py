"""Arguments and output that several commands share."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipway.ci.registry import CI_PROVIDERS


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


if TYPE_CHECKING:
    ProviderName = str
else:
    ProviderName = StrEnum("ProviderName", {name: name for name in CI_PROVIDERS})

Tag = Annotated[
    str, typer.Option(help="Fail unless this git tag matches the version that is being released.", show_default=False)
]
PipelineFile = Annotated[
    Path,
    typer.Argument(
        help="The pipeline's YAML file, such as pipelines/release.yml.", metavar="PIPELINE", show_default=False
    ),
]
FormatOption = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="Print the result as text, or as one JSON document.")
]
Strict = Annotated[
    bool,
    typer.Option(
        "--strict",
        help="Also fail if there is a regression, a cell that this machine cannot build, or a binary whose "
        "optimization is unknown.",
    ),
]
Nightly = Annotated[
    bool,
    typer.Option(
        "--nightly/--no-nightly",
        help="Treat this as a nightly build, which gets a development version from the git commit and goes to "
        "the destinations under ci.nightly.",
    ),
]
Previous = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH",
        help="Compare with the previous release's packages in this file or folder, and report regressions. You "
        "can repeat this option.",
    ),
]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1))
