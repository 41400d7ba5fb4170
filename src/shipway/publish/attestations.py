"""PEP 740 attestations, made by pypi-attestations with the CI job's own identity."""

from pathlib import Path

from shipway.child_environment import child_environment
from shipway.errors import BuildError, PublishError
from shipway.host import cache, interpreters, tools
from shipway.host.processes import Log
from shipway.host.virtual_environments import python_in
from shipway.pipeline.pins import ATTESTATIONS
from shipway.publish.destination import Upload
from shipway.terminal import say
from shipway.wording import plural

_PATIENCE = 600


def program(log: Log) -> list[str | Path]:
    """Return the command that runs pypi-attestations, installing it unless it is on PATH, where a lock file puts it.

    It gets an environment of its own, because some of its dependencies lack wheels for machines that shipway runs on.
    """

    def install(folder: Path) -> None:
        # A CI job that publishes has the tool from its lock file, and has no uv.
        from shipway.host.uv import Uv

        log.step(f"installing {ATTESTATIONS}")
        folder.mkdir()
        uv = Uv(folder, log)
        uv.create_environment(folder, interpreters.this_python())
        uv.install("--python", python_in(folder), "--only-binary=:all:", requirements=[ATTESTATIONS])

    if installed := tools.which("pypi-attestations"):
        return [installed]
    return [python_in(cache.prepared(ATTESTATIONS.replace("==", "-"), log, install)), "-P", "-m", "pypi_attestations"]


def attest(uploads: list[Upload]) -> None:
    """Write a PEP 740 attestation beside each upload, for twine to send along. One that an earlier run made stays."""
    lacking = [upload.file.resolve() for upload in uploads if not Path(f"{upload.file}.publish.attestation").exists()]
    if not lacking:
        return
    log = Log()
    try:
        command = [*program(log), "sign", *lacking]
        say(f"attesting {plural(len(lacking), 'file')}")
        log.run(command, env=child_environment(passed=["*ID_TOKEN*"]), timeout=_PATIENCE)
    except BuildError as error:
        raise PublishError(
            f"nothing was uploaded, because the files could not be attested: {error}\n"
            'To go without, set "attestations: false", or give --no-attestations to `shipway publish`'
        ) from None
