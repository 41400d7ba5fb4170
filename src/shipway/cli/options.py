"""Arguments and output that several commands share."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipway.registries import CI_PROVIDERS


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


if TYPE_CHECKING:
    ProviderName = str
else:
    ProviderName = StrEnum("ProviderName", {name: name for name in CI_PROVIDERS.names})

Tag = Annotated[str, typer.Option(help="Fail unless this git tag agrees with the version.", show_default=False)]
PipelineFile = Annotated[Path, typer.Argument(help="The pipeline file.", metavar="PIPELINE", show_default=False)]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="json prints one document.")]
Strict = Annotated[
    bool, typer.Option("--strict", help="Fail on unknown verdicts, regressions, and cells that are not built.")
]
Nightly = Annotated[
    bool, typer.Option("--nightly/--no-nightly", help="With a development version, for the nightlies' destination.")
]
Previous = Annotated[
    list[Path] | None, typer.Option(metavar="PATH", help="The previous release's files, to compare with. Repeatable.")
]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1))
