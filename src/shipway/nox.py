"""Turn a pipeline into nox sessions."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import nox

from shipway import api
from shipway.errors import ShipwayError
from shipway.terminal import printable_lines


def sessions(pipeline: str | os.PathLike[str], *, output: str | os.PathLike[str] = "dist", prefix: str = "") -> None:
    """Register nox sessions for a pipeline: one that builds each cell, plus `check` and `rehearse`.

    Call this in a noxfile. A cell's session is tagged with its variant, platform and kind. A relative path is taken
    from the noxfile's folder. None of the sessions runs by default.
    """
    folder = Path(sys._getframe(1).f_globals.get("__file__", "noxfile.py")).resolve().parent
    file = str(folder / pipeline)
    packages = str(folder / output)

    def add(name: str, description: str, arguments: Sequence[str], tags: Sequence[str | None] = ()) -> None:
        """Register a nox session that runs shipway with these arguments."""

        def run(session: nox.Session) -> None:
            session.run(sys.executable, "-m", "shipway", *arguments, *session.posargs, external=True)

        run.__doc__ = description
        nox.session(name=prefix + name, python=False, default=False, tags=list(filter(None, tags)))(run)

    try:
        cells = api.plan(file).cells
    except ShipwayError as error:
        # nox would show a traceback for any other exception.
        raise SystemExit(printable_lines(str(error))) from error
    for cell in cells:
        arguments = ["build", file, "--cell", cell.id, "--output", packages]
        add(cell.id, f"Build {cell.name} ({cell.kind}).", arguments, [cell.variant, cell.platform, cell.kind])
    add("check", "Run the gate on what was built.", ["check", packages, "--pipeline", file])
    add(
        "rehearse",
        "Build everything, and publish to a throwaway index.",
        ["release", file, "--dry-run", "--output", packages],
    )
