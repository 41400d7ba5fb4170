"""The command line: thin commands over the library. Each imports what it needs when it runs."""

import io
import json
import os
import signal
import sys
from typing import Annotated

import typer

import shipway
from shipway.cli import adopt, build, check, ci, plan, publish
from shipway.errors import ShipwayError, UsageError
from shipway.files import describe_os_error, naming
from shipway.printable import printable_lines
from shipway.secrets import redact

app = typer.Typer(
    help="Build CPU and GPU wheels and NuGet packages from one pipeline, prove that they are optimized, and publish.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(adopt.init, adopt.doctor, plan.plan, build.build, check.check, build.smoke, build.collect),
    *(publish.publish, publish.release, ci.ci, ci.setup_cuda, check.explain, plan.schema, adopt.cache),
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"shipway {shipway.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A cancelled CI job cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.stdout is None:
        sys.exit(_report(UsageError("standard output is closed, so the result cannot be printed")))
    try:
        _run()
    except SystemExit as stop:
        if stop.code == 130:
            print("interrupted", file=sys.stderr)
        raise
    except Exception as error:
        if os.environ.get("SHIPWAY_TRACEBACK"):
            raise
        sys.exit(_report(error))


def _run() -> None:
    try:
        app(prog_name="shipway")
    finally:
        # Or a result that could not be written would go unnoticed until Python exits.
        with naming("standard output"):
            sys.stdout.flush()


def _report(error: Exception) -> int:
    if isinstance(error, OSError):
        error = UsageError(describe_os_error(error))
    elif not isinstance(error, ShipwayError):
        error = UsageError(f"shipway itself failed: {error!r}. Set SHIPWAY_TRACEBACK=1 to see where")
    message = redact(str(error))
    print(printable_lines(message), file=sys.stderr)
    arguments = " ".join(sys.argv).replace("--format=", "--format ").lower()
    try:
        if "--format json" in arguments:
            print(json.dumps({"schema": 1, "ok": False, "error": message}))
        print(end="", flush=True)
    except OSError:
        # Python would try to flush it once more, and exit with a status of its own.
        sys.stdout = io.StringIO()
    return error.exit_status
