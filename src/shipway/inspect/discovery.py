"""Find the files to inspect."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from shipway.pipeline.kinds import kind_by_suffix


def find_files(paths: Iterable[Path]) -> dict[Path, str]:
    """Return the files to inspect, each mapped to the name under which it is reported.

    A file in `paths` is taken as it is. A folder is searched recursively for packages and binaries, which are named by
    their path inside it.
    """
    found: dict[str, tuple[Path, str]] = {}
    for path in paths:
        for file in sorted(_in_folder(path, set())) if path.is_dir() else [path]:
            found.setdefault(
                os.path.realpath(file), (file, file.name if file == path else file.relative_to(path).as_posix())
            )
    return dict(found.values())


def _in_folder(folder: Path, visited: set[str]) -> Iterator[Path]:
    """Yield the packages and binaries under a folder, following symbolic links.

    A folder that cannot be listed is yielded itself, so that inspection reports it.
    """
    visited.add(os.path.realpath(folder))
    try:
        entries = sorted((entry.is_symlink(), entry, entry.is_dir()) for entry in folder.iterdir())
    except OSError:
        yield folder
        return
    for _, entry, is_folder in entries:
        if not is_folder:
            yield from filter(_is_package_or_binary, [entry])
        elif os.path.realpath(entry) not in visited:
            yield from _in_folder(entry, visited)


def _is_package_or_binary(file: Path) -> bool:
    """Return whether a file is a package by its suffix or a binary by its content, or else cannot be opened."""
    # This import loads numpy, which a check of named files puts off until its worker processes have started.
    from shipway.inspect.binaries import HEAD_SIZE, recognise

    if kind := kind_by_suffix(file.name):
        return kind.inspected and not file.name.startswith("._")
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            return recognise(stream.read(HEAD_SIZE), file.name) is not None
    except OSError:
        # Inspection reports why it cannot be opened.
        return True
