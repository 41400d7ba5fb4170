"""Run the pipeline's signing commands."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from shipway.builders.job import Job
from shipway.child_environment import Role, child_environment
from shipway.errors import BuildError
from shipway.files import sha256
from shipway.host import tools
from shipway.pipeline.placeholders import SECRET_FILE


def sign_binaries(job: Job, candidates: Iterable[Path]) -> bool:
    signing = job.release.settings.sign
    return bool(signing and signing.binaries and _sign(job, signing.binaries, signing.binary_names, candidates))


def sign_packages(job: Job, candidates: Iterable[Path]) -> list[Path]:
    """Run the pipeline's command for signing packages, and return the detached signatures that it wrote."""
    if not ((signing := job.release.settings.sign) and signing.packages):
        return []
    signed = _sign(job, signing.packages, signing.package_names, candidates)
    return sorted(signature for file in signed for signature in file.parent.glob(f"{file.name}.*"))


def _sign(job: Job, command: Sequence[str], patterns: Sequence[str], candidates: Iterable[Path]) -> list[Path]:
    """Run a signing command on each candidate whose name matches one of `patterns`, and return those files."""
    chosen = [file for file in candidates if any(fnmatchcase(file.name.lower(), p.lower()) for p in patterns)]
    for file in chosen:
        job.log.step(f"signing {file.name}")
        output = job.folder("signed") / file.name
        before = sha256(file)
        with tempfile.TemporaryDirectory(prefix="shipway-sign-") as private:
            filled = (_with_secret_files(word, Path(private)) for word in command)
            program, *words = (word.replace("{file}", str(file)).replace("{output}", str(output)) for word in filled)
            # The command runs in the user's project, so that it can find a certificate that git ignores.
            project = job.sources.project_folder
            environment = child_environment(Role.SIGNER, job.release.settings.signing_secrets)
            job.log.run([tools.which(program) or program, *words], project, environment)
        if any("{output}" in word for word in command):
            if not output.is_file():
                raise BuildError(f"the signing command wrote no {{output}} for {file.name}")
            output.chmod(file.stat().st_mode)
            output.replace(file)
        if sha256(file) == before and not any(file.parent.glob(f"{file.name}.*")):
            job.notes.append(f"the signing command left {file.name} unchanged")
    return chosen


def _with_secret_files(word: str, private: Path) -> str:
    """Return a command's argument with each secret placeholder replaced by the path of a file that holds the secret.

    The files are written into `private`. Every user of a machine can read a command's arguments, so the secret itself
    must not be one.
    """
    for name in SECRET_FILE.findall(word):
        if not os.environ.get(name):
            raise BuildError(f"the signing command needs the variable {name}, which is not set. Or give --no-sign")
        (private / name).write_bytes(os.fsencode(os.environ[name]))
    return SECRET_FILE.sub(lambda found: str(private / found[1]), word)
