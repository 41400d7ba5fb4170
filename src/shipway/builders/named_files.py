"""The files that a build's settings name. Their contents count for the cache as the sources do."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import platformdirs

from shipway import files
from shipway.pipeline.addresses import folder_named

# A shell has many other variables that name files, such as logs, which change all the time.
_OF_BUILD_TOOLS = re.compile(r"(PIP|UV|CIBW|CMAKE|SKBUILD|MESON|CARGO|PYO3)_(?!LOG)\w+|\w*FLAGS|CONFIG_SITE")
_IN_PIPS_FILES = re.compile(r"(?m)^\s*(?:-[crf]|(?:--)?(?:(?:build-)?constraint|requirement|find-links))[ =:]+(.+)")


class NamedFiles:
    """The digests of files that build settings name. Each file is hashed once in a run, so that all cells agree."""

    def __init__(self) -> None:
        self._digests: dict[Path, str | None] = {}

    def in_settings(self, texts: Iterable[str], variables: Mapping[str, str], project: Path) -> dict[str, str]:
        """Return the digest of each file that these texts or a build tool's variables name.

        Each key is the word that names the file.
        """
        texts = [*texts, *(value for name, value in variables.items() if _OF_BUILD_TOOLS.fullmatch(name))]
        found = {word: self._digest(path) for text in texts for word, path in _paths_in(text, project)}
        return {word: digest for word, digest in found.items() if digest}

    def read_by_pip(self, variables: Mapping[str, str], project: Path) -> dict[str, str]:
        """Return digests of the local files that pip will read.

        These are its configuration files, the constraints that they lead to, and its folders of wheels.
        """
        homes = (platformdirs.user_config_path("pip", False, roaming=True), platformdirs.site_config_path("pip", False))
        usual = [
            home / name for home in (*homes, Path.home() / ".pip", Path("/etc")) for name in ("pip.conf", "pip.ini")
        ]
        names = ("PIP_CONFIG_FILE", "PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "PIP_REQUIREMENT", "PIP_FIND_LINKS")
        pending = [(str(path), path) for path in usual]
        pending += [pair for name in names for pair in _paths_in(variables.get(name, ""), project)]
        found = {}
        seen = set[str]()
        for word, path in pending:
            if (real := os.path.realpath(path)) in seen:
                continue
            seen.add(real)
            if digest := self._digest(path):
                found[word] = digest
                lines = _IN_PIPS_FILES.findall(path.read_text(encoding="utf-8", errors="replace"))
                pending += [
                    (f"{word}: {inner}", file) for line in lines for inner, file in _paths_in(line, path.parent)
                ]
            elif os.path.isdir(path):  # noqa: PTH112
                found[word] = files.digest(
                    [(file.name, file.lstat().st_mtime_ns) for file in sorted(path.glob("*.whl"))]
                )
        return found

    def _digest(self, path: Path) -> str | None:
        """Return a file's SHA-256, computed once, or None if the path is not a readable file."""
        if path not in self._digests:
            # os.path returns False for a word that is too long to be a file name, where pathlib raises.
            is_readable = os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113
            self._digests[path] = files.sha256(path) if is_readable else None
        return self._digests[path]


def _paths_in(text: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each word of the text that could be a path or a file URL, with the path that it would mean in `folder`."""
    for word in filter(None, dict.fromkeys([text.strip(), *re.split(r"""[\s=;,@"']+""", text)])):
        yield word, folder / folder_named(word.replace("{project}", str(folder)))
