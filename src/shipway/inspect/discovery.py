"""Find the files to inspect."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from shipway.pipeline.kinds import kind_by_suffix


def find_files(paths: Iterable[Path]) -> dict[Path, str]:
    """Every file that is named, and the packages and binaries in each folder, each with its name there."""
    found: dict[str, tuple[Path, str]] = {}
    for path in paths:
        for file in sorted(_in_folder(path, set())) if path.is_dir() else [path]:
            found.setdefault(
                os.path.realpath(file), (file, file.name if file == path else file.relative_to(path).as_posix())
            )
    return dict(found.values())


def _in_folder(folder: Path, visited: set[str]) -> Iterator[Path]:
    """Links are followed. A folder that cannot be listed is a result too, so that inspection reports it."""
    visited.add(os.path.realpath(folder))
    try:
        entries = sorted((entry.is_symlink(), entry, entry.is_dir()) for entry in folder.iterdir())
    except OSError:
        yield folder
        return
    for _, entry, is_folder in entries:
        if not is_folder:
            yield from filter(_is_of_interest, [entry])
        elif os.path.realpath(entry) not in visited:
            yield from _in_folder(entry, visited)


def _is_of_interest(file: Path) -> bool:
    # It brings numpy, which a check of named files imports later, beside its helpers.
    from shipway.inspect.binaries import HEAD_SIZE, recognise

    if kind_by_suffix(file.name):
        return not file.name.startswith("._")
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            return recognise(stream.read(HEAD_SIZE), file.name) is not None
    except OSError:
        # Inspection reports why it cannot be opened.
        return True
