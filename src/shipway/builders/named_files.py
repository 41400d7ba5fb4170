"""The files that a build's settings name. Their contents count for the cache as the sources do."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import platformdirs

from shipway import files
from shipway.pipeline.addresses import folder_named
from shipway.sources.staging import Sources

# A shell has many other variables that name files, such as logs, which change all the time.
_OF_BUILD_TOOLS = re.compile(r"(PIP|UV|CIBW|CMAKE|SKBUILD|MESON|CARGO|PYO3)_(?!LOG)\w+|\w*FLAGS|CONFIG_SITE")
_IN_PIPS_FILES = re.compile(r"(?m)^\s*(?:-[crf]|(?:--)?(?:(?:build-)?constraint|requirement|find-links))[ =:]+(.+)")


def in_settings(texts: Iterable[str], variables: Mapping[str, str], sources: Sources) -> dict[str, str]:
    """Return the digest of each file that these texts or a build tool's variables name.

    Each key is the word that names the file.
    """
    texts = [*texts, *(value for name, value in variables.items() if _OF_BUILD_TOOLS.fullmatch(name))]
    found = {word: _digest(path, sources) for text in texts for word, path in _paths_in(text, sources.project_folder)}
    return {word: digest for word, digest in found.items() if digest}


def read_by_pip(variables: Mapping[str, str], sources: Sources) -> dict[str, str]:
    """Return digests of the local files that pip will read.

    These are its configuration files, the constraints that they lead to, and its folders of wheels.
    """
    homes = (platformdirs.user_config_path("pip", False, roaming=True), platformdirs.site_config_path("pip", False))
    usual = [home / name for home in (*homes, Path.home() / ".pip", Path("/etc")) for name in ("pip.conf", "pip.ini")]
    names = ("PIP_CONFIG_FILE", "PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "PIP_REQUIREMENT", "PIP_FIND_LINKS")
    pending = [(str(path), path) for path in usual]
    pending += [pair for name in names for pair in _paths_in(variables.get(name, ""), sources.project_folder)]
    found = {}
    seen = set[str]()
    for word, path in pending:
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        if digest := _digest(path, sources):
            found[word] = digest
            lines = _IN_PIPS_FILES.findall(path.read_text(encoding="utf-8", errors="replace"))
            pending += [(f"{word}: {inner}", file) for line in lines for inner, file in _paths_in(line, path.parent)]
        elif os.path.isdir(path):  # noqa: PTH112
            found[word] = files.digest([(file.name, file.lstat().st_mtime_ns) for file in sorted(path.glob("*.whl"))])
    return found


def _digest(path: Path, sources: Sources) -> str:
    """Return a file's SHA-256, or "" if the path is no readable file. It is read once in a run, so all cells agree."""
    if (question := f"the hash of {path}") not in sources.answers:
        # os.path returns False for a word that is too long to be a file name, where pathlib raises.
        is_readable = os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113
        sources.answers[question] = files.sha256(path) if is_readable else ""
    return sources.answers[question]


def _paths_in(text: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each word of the text that could be a path or a file URL, with the path that it would mean in `folder`."""
    for word in filter(None, dict.fromkeys([text.strip(), *re.split(r"""[\s=;,@"']+""", text)])):
        yield word, folder / folder_named(word.replace("{project}", str(folder)))
