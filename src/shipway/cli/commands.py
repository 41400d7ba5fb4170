"""Every command, under one program."""

from typing import Annotated

import typer

import shipway
from shipway.cli import adopt, build, check, ci, plan, publish, trying, yank

app = typer.Typer(
    help="Build CPU and GPU wheels and NuGet packages from one pipeline file, prove that they are optimized, "
    "and upload them to PyPI, NuGet or your own index.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(adopt.init, adopt.doctor, plan.plan, build.build, build.shell, check.check, trying.try_, build.smoke),
    *(build.collect, publish.publish, publish.release, yank.yank, ci.ci, ci.lock, publish.fetch),
    *(ci.setup_cuda, check.explain, plan.schema, adopt.cache),
):
    app.command(command.__name__.strip("_").replace("_", "-"))(command)


def _show_version(wanted: bool) -> None:
    """Print shipway's version and exit, if --version was given."""
    if wanted:
        print(f"shipway {shipway.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show shipway's version and exit.", callback=_show_version)
    ] = False,
) -> None:
    pass
