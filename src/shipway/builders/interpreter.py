"""The Python on which a backend is asked for metadata or an sdist."""

from shipway.builders.job import BuildRequest
from shipway.host import conda_forge, interpreters
from shipway.pipeline.project import supported_pythons
from shipway.pipeline.spec import Toolchain

_NEWEST_MINOR = 15


def for_metadata(request: BuildRequest) -> Toolchain:
    """Return the Python on which to ask the backend for metadata or an sdist.

    That is shipway's own, unless the project's requires-python excludes it, in which case meson-python would refuse it
    too. Then a supported Python is found or fetched, if possible.
    """
    own = interpreters.this_python()
    supported = supported_pythons(request.sources.project_folder)
    if own.full_version in supported:
        return Toolchain(python=own)
    wanted = [f"3.{minor}" for minor in range(8, _NEWEST_MINOR + 1) if f"3.{minor}.99" in supported]
    python = next(filter(None, map(interpreters.find_python, wanted)), None)
    if python is None and wanted and not conda_forge.why_no_download():
        python = interpreters.from_conda_forge(wanted[0], request.log)
    return Toolchain(python=python or own)
