"""Stop a build whose package lacks a file only because git ignores it."""

import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from shipway import files
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.terminal import printable
from shipway.wording import some

# A larger file is most likely a data set, and an empty file shows just as well whether it would be packed.
_LARGEST_COPY = 64 << 20
_ADVICE = 'Commit such a file, or make it in a step under "before". If it is not needed, delete it'


def refuse_to_drop_ignored(job: Job, package: Path, build_again: Callable[[], Path]) -> None:
    """Raise BuildError if the tool that made `package` packs more once it sees the files that git ignores.

    Only the tool knows what it packs, so `build_again` runs it with them. Call this last: it changes the staged tree.
    """
    staged = job.spec.staged_root
    members = _members(package)
    # The build makes some of these files itself, such as the _version.py of setuptools-scm.
    made = {PurePosixPath(member).parts[-2:] for member in members}
    unseen = [n for n in job.sources.ignored if not (staged / n).exists() and PurePosixPath(n).parts[-2:] not in made]
    question = files.digest([job.cell.name, job.cell.variant, job.cell.platform, unseen])
    if job.sdist or not unseen or question in job.sources.answers:
        return
    job.log.step(f"building again, to see whether it would pack what git ignores: {some(unseen)}")
    for name in unseen:
        source = job.sources.root / name
        is_small = source.is_file() and source.stat().st_size <= _LARGEST_COPY
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).write_bytes(source.read_bytes() if is_small else b"")
    package.unlink()
    try:
        added = _members(build_again()) - members
    except BuildError as error:
        raise BuildError(f"the build fails with {some(unseen)}, which git ignores. {_ADVICE}\n{error}") from error
    if added:
        names = {PurePosixPath(member).name for member in added}
        lost = [name for name in unseen if PurePosixPath(name).name in names] or unseen
        raise BuildError(f"the package would lack {printable(some(lost))}, which git ignores. {_ADVICE}")
    job.sources.answers[question] = "nothing is lost"


def _members(package: Path) -> set[str]:
    """Return the paths of a package's files, without the one that NuGet names anew each time."""
    with zipfile.ZipFile(package) as archive:
        return {unquote(name) for name in archive.namelist() if not name.endswith(("/", ".psmdcp"))}
