"""The finished files that `dotnet.prebuilt` names for a runtime id."""

import re
from pathlib import Path

from shipway import files
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.packages.signing import sign_binaries

_SHARED_LIBRARY = re.compile(r".+\.(dll|dylib|so(\.\d+)*)", re.IGNORECASE)
_LINKED_BY_THE_CONSUMER = re.compile(r".+\.(a|lib|o|wasm|bc)|.*\.(xc)?framework/.*", re.IGNORECASE)
_LFS_POINTER = b"version https://git-lfs"


def files_for(job: Job, runtime_id: str, patterns: list[str]) -> dict[str, bytes]:
    """Sign and read the prebuilt files that match `patterns`, and return them by name in the runtime id's folder."""
    found: dict[str, bytes] = {}
    for pattern in patterns:
        if not (matching := files.matching(job.project, pattern)):
            raise BuildError(
                f'"{pattern}", under dotnet.prebuilt, matches no file. Commit the files, or fetch them in a step '
                'under "before"'
            )
        sign_binaries(job, matching)
        for file in matching:
            name = _name_of(file, job.project, pattern)
            content = file.read_bytes()
            if content.startswith(_LFS_POINTER):
                raise BuildError(f"{file.relative_to(job.project)} is only a Git LFS pointer. Run `git lfs pull`")
            if found.setdefault(name, content) != content:
                raise BuildError(f'"dotnet.prebuilt" has two files named {name} for {runtime_id}')
    if not any(_SHARED_LIBRARY.fullmatch(name) or _LINKED_BY_THE_CONSUMER.fullmatch(name) for name in found):
        raise BuildError(f'"dotnet.prebuilt" has no library for {runtime_id}, only {", ".join(found)}')
    if unread := [name for name in found if _LINKED_BY_THE_CONSUMER.fullmatch(name) and ".framework/" not in name]:
        job.notes.append(
            f"the gate does not read static libraries or WebAssembly: {runtime_id} has {', '.join(unread)}"
        )
    return found


def _name_of(file: Path, project: Path, pattern: str) -> str:
    """Return a prebuilt file's name in the package.

    This is its base name, except that subfolders are kept within a folder that the pattern names and within an Apple
    framework.
    """
    named = next((folder for folder in file.parents if folder == project / pattern), file.parent)
    # Apple's frameworks are folders that have to stay whole.
    bundle = next(
        (folder for folder in reversed(file.parents) if folder.suffix in (".xcframework", ".framework")), None
    )
    return file.relative_to(bundle.parent if bundle else named).as_posix()
