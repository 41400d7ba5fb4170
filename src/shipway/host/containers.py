"""This machine's container engine, Docker or Podman, and the containers that shipway has it start."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from shipway import files
from shipway.errors import MissingToolError, ToolError
from shipway.host import package_index, tools
from shipway.host.processes import output_of

_ENGINES = ("docker", "podman")
_HOST_FILES = "/opt/shipway-host"


@cache
def why_not_running(engine: str) -> str | None:
    """Return why an engine cannot run containers here, or None if it can. Its server has to answer too."""
    try:
        answer = output_of([engine, "version"]) if tools.which(engine) else None
    except ToolError as error:
        return " ".join(str(error).split())
    # Podman can be installed under Docker's name, and cibuildwheel fails on that.
    is_genuine = answer is not None and (engine == "podman" or "Podman" not in answer)
    return None if is_genuine else f"{engine} is not installed"


def running_engine(preferred: str = "docker") -> str:
    """Return the name of an engine that answers, or raise MissingToolError. CIBW_CONTAINER_ENGINE leaves no choice."""
    stated = re.split(r"[;\s]", os.environ.get("CIBW_CONTAINER_ENGINE", "").strip())[0]
    engines = [stated] if stated else sorted(_ENGINES, key=lambda name: name != preferred)
    if engine := next((name for name in engines if why_not_running(name) is None), None):
        return engine
    causes = "; ".join(str(why_not_running(name)) for name in engines)
    raise MissingToolError(f"a running Docker or Podman is needed ({causes})")


@contextmanager
def removing_afterwards(engine: str, work: Path) -> Iterator[str]:
    """Yield the option that labels a container as this work folder's, and remove such containers afterwards.

    Killing an engine's client leaves its container running. One that a killed run left behind is removed first.
    """
    label = f"shipway={files.digest(str(work))[:24]}"
    _remove(engine, label)
    try:
        yield f"--label={label}"
    finally:
        if not os.environ.get("CIBW_DEBUG_KEEP_CONTAINER"):
            _remove(engine, label)


def _remove(engine: str, label: str) -> None:
    with suppress(ToolError):
        found = (output_of([engine, "ps", "--all", "--quiet", f"--filter=label={label}"]) or "").split()
        # Podman's `rm --force` would wait ten seconds for a container to stop by itself.
        for command in (["kill"], ["rm", "--force", "--volumes"]) if found else ():
            output_of([engine, *command, *found], answers=range(256))


def index_access(stated: package_index.Stated, folder: Path) -> tuple[dict[str, str], list[str]]:
    """Return the variables and the engine's options with which a container reaches the user's indexes.

    The certificates and passwords are written into `folder`.
    """
    mounts: dict[Path, str] = {}

    def seen_as(path: Path) -> str:
        """Mount a path, and return its place inside. A constraints file or an index can name files beside it."""
        mounted = path if any(path.glob("*.whl")) else path.parent
        mounts[mounted] = f"{_HOST_FILES}/{mounted.as_posix().replace(':', '').lstrip('/')}"
        return mounts[mounted] if path == mounted else f"{mounts[mounted]}/{path.name}"

    variables = package_index.for_another_installer(stated, folder, seen_as)
    options = [f"--volume={outside}:{inside}:ro" for outside, inside in mounts.items() if outside.exists()]
    main, further, links = package_index.addresses(stated)
    hosts = {urlsplit(address).hostname for address in (main or "", *further, *links)}
    return variables, options + ["--network=host"] * bool(hosts & {"localhost", "127.0.0.1", "::1"})
