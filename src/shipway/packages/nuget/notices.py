"""Licences and third-party notices, which go into every package."""

import re
from pathlib import Path

from shipway.builders.job import Job
from shipway.packages.nuget.archive import NuGetArchive

NOTICE = re.compile(r"(LICEN[CS]E|NOTICE|COPYING|THIRD.?PARTY.?(NOTICE|LICEN[CS]E))S?([-_]\w+)*(\.(txt|md|rtf))?", re.I)


def add_notices(package: NuGetArchive, job: Job) -> None:
    """Add the licence and notice files at the top of the project, or else of the repository, to a package."""
    present = {name.lower() for name in package.members}
    for folder in (job.sources.project, Path()):
        for path in (path for path in map(Path, job.sources.hashes) if path.parent == folder):
            if NOTICE.fullmatch(path.name) and path.name.lower() not in present and (job.sources.root / path).is_file():
                package.members[path.name] = (job.sources.root / path).read_bytes()
                present.add(path.name.lower())
