"""The command line: thin commands over the library. Only the module of the command that runs is imported."""

import gc
import io
import json
import signal
import sys

from shipway.errors import ShipwayError, UsageError


def main() -> None:
    # Most of a short command's time goes to imports, whose objects all stay. Collecting them is in vain.
    gc.set_threshold(500_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A cancelled CI job and a closed terminal clean up as Ctrl-C does. Under nohup the run goes on.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if sys.stdout is None:
        sys.exit(_report(UsageError("standard output is closed, so the result cannot be printed")))
    try:
        sys.exit(_run())
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:
        # A reader such as `head` has seen enough.
        sys.stdout = io.StringIO()
        sys.exit(1)
    except Exception as error:
        from shipway.terminal import show_if_asked

        show_if_asked(error)
        sys.exit(_report(error))
    finally:
        # Otherwise Python would search all objects for garbage while it exits.
        gc.freeze()


def _run() -> int:
    from shipway.cli import commands
    from shipway.files import with_path_in_errors

    try:
        return commands.run(sys.argv[1:])
    finally:
        # Otherwise a result that could not be written would go unnoticed until Python exits.
        with with_path_in_errors("standard output"):
            sys.stdout.flush()


def _report(error: Exception) -> int:
    """Print an error with its secrets hidden, also as JSON under --format json, and return its exit status."""
    from shipway.files import describe_os_error
    from shipway.secrets import redact
    from shipway.terminal import printable_lines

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
        # Python would otherwise flush standard output once more, and exit with a status of its own.
        sys.stdout = io.StringIO()
    return error.exit_status
