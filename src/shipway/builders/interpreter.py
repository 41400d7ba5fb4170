"""The Python that asks a backend for an sdist or for metadata."""

from shipway.host import conda_forge, interpreters
from shipway.host.processes import Log
from shipway.pipeline.project import supported_pythons
from shipway.pipeline.pythons import Interpreter
from shipway.sources.staging import Sources

_NEWEST_MINOR = 15


def python_for_metadata(sources: Sources, log: Log) -> Interpreter:
    """Return the Python on which to ask the backend for metadata or an sdist.

    That is shipway's own, unless the project's requires-python excludes it, in which case meson-python would refuse it
    too. Then a supported Python is found or fetched, if possible.
    """
    own = interpreters.this_python()
    supported = supported_pythons(sources.root / sources.project)
    if own.full_version in supported:
        return own
    wanted = [f"3.{minor}" for minor in range(8, _NEWEST_MINOR + 1) if f"3.{minor}.99" in supported]
    if installed := next(filter(None, map(interpreters.find_python, wanted)), None):
        return installed
    return interpreters.from_conda_forge(wanted[0], log) if wanted and not conda_forge.why_no_download() else own
