"""Decide which files are the project's sources, and copy them for each cell. The user's tree is only read."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shipway import files
from shipway.build import history
from shipway.build.flags import DEFAULT_EPOCH
from shipway.build.history import entries, git
from shipway.build.processes import Log
from shipway.errors import BuildError, UsageError
from shipway.manifest import CHECKSUMS, FILE_NAME, Source
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.project import PROJECT_FILES, discovers_top_level_packages, lookup, read_toml

_LEFTOVER_FOLDERS = re.compile(r"\.(git|hg|svn|nox|tox|eggs|vs|\w+_cache)|__pycache__|_skbuild|wheelhouse|.*\.egg-info")
_LEFTOVER_FILES = re.compile(r"\.git|.*\.(o|pyc|pyd|whl|s?nupkg|abi3\.so|cpython-[\w-]+\.so)")
_CODE_SUFFIXES = (".py", ".pyx", ".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hpp", ".rs", ".cs", ".fs", ".f90")
_SIGNS_OF_OUTPUT = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG", "meson-private")
_UNTRACKED_RECORDED = 20


@dataclass(frozen=True)
class Sources:
    root: Path
    """The repository, so that a project in a subfolder keeps its neighbours."""
    project: Path
    """Relative to the root."""
    hashes: dict[str, str]
    build_key: str
    """Changes whenever anything changes that a build can see."""
    source: Source
    needs_history: bool
    tracked: tuple[str, ...]
    """The names that git knows. Without a commit, all of them."""

    def stage(self, folder: Path, log: Log) -> Path:
        """Copy the sources into `folder`, and return the project's place in the copy."""
        if self.needs_history:
            history.clone(self.root, folder, log)
        for name, expected in self.hashes.items():
            source, target = self.root / name, folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_symlink():
                link = source.readlink()
                inside = not link.is_absolute() and source.resolve().is_relative_to(self.root)
                target.symlink_to(link if inside else source.resolve(), source.is_dir())
                continue
            shutil.copy2(source, target)
            target.chmod(target.stat().st_mode | 0o200)
            # Compilers record file times, so all get the same one. Cython must still see that its output is stale.
            os.utime(target, (moment := int(DEFAULT_EPOCH) + 2 * _newer_than_its_output(source), moment))
            if files.sha256(target) != expected:
                raise BuildError(f"{source} changed during the build. Run it again")
        if self.needs_history:
            history.hide_differences(self.root, folder)
        return folder / self.project


def _newer_than_its_output(source: Path) -> bool:
    outputs = (source.with_suffix(suffix) for suffix in (".c", ".cpp") if source.suffix in (".pyx", ".pxd", ".py"))
    return any(output.is_file() and output.stat().st_mtime + 2 < source.stat().st_mtime for output in outputs)


def read_sources(pipeline: Pipeline, output: Path) -> Sources:
    project, output = pipeline.project_folder, output.resolve()
    repository = _repository(project)
    root = repository or _common_root(pipeline)
    if project.is_relative_to(output):
        raise UsageError(f"the output folder {output} holds the project. Name a folder of its own, such as dist")
    found = set(_in_repository(root) if repository else _in_folder(root))
    # Whatever lies in the output folder is left out of the build.
    if code := sorted(path for path in found if path.is_relative_to(output) and path.suffix in _CODE_SUFFIXES):
        raise UsageError(
            f"the output folder {output} holds source files, such as {code[0].name}. "
            "Name a folder of its own, such as dist"
        )
    found -= _mistaken_for_a_package(pipeline, found)
    paths = sorted({path for path in found if not path.is_relative_to(output) and os.path.lexists(path)})
    hashes = {path.relative_to(root).as_posix(): _hash(path) for path in paths}
    # A pipeline reaches a build through the cell, so a change to one variant leaves the others alone.
    visible = [
        (name, value, os.access(root / name, os.X_OK))
        for name, value in hashes.items()
        if root / name not in pipeline.files
    ]
    revision = (git(root, "rev-parse", "HEAD") or "").strip() or None if repository else None
    asks_git = re.search("scm|vcs|git|meson", str(lookup(read_toml(project / "pyproject.toml"), "build-system")))
    needs_history = revision is not None and bool(pipeline.release.project.version is None or asks_git)
    known = set(entries(root, "ls-files", "--recurse-submodules")) if revision else hashes
    tracked = tuple(name for name in hashes if name in known)
    state = [revision, git(root, "tag", "--merged"), tracked] if needs_history else None
    dirty = bool(git(root, "status", "--porcelain", "--untracked-files=no")) if revision else None
    untracked = [name for name in hashes if name not in known][:_UNTRACKED_RECORDED]
    source = Source(revision=revision, dirty=dirty, digest=_portable_digest(root, hashes), untracked=untracked)
    key = files.digest([project.relative_to(root).as_posix(), visible, state, dirty and needs_history])
    return Sources(root, project.relative_to(root), hashes, key, source, needs_history, tracked)


def _mistaken_for_a_package(pipeline: Pipeline, found: set[Path]) -> set[Path]:
    """A folder of pipelines would stop setuptools' discovery, or take the place of the project's one module."""
    folder = pipeline.file.resolve().parent
    if folder.parent != pipeline.project_folder or not discovers_top_level_packages(folder.parent):
        return set()
    inside = {path for path in found if path.is_relative_to(folder)}
    return inside if all(path.suffix in (".yml", ".yaml", ".md") for path in inside) else set()


def source_files(project: Path) -> list[Path]:
    repository = _repository(project)
    return [
        path
        for path in (_in_repository(repository) if repository else _in_folder(project))
        if path.is_relative_to(project)
    ]


def _hash(path: Path) -> str:
    if path.is_symlink():
        targets = sorted(filter(Path.is_file, [path, *path.rglob("*")] if path.is_dir() else [path]))
        return files.digest([str(path.readlink()), *map(files.sha256, targets)])
    return files.sha256(path)


def _portable_digest(root: Path, names: Iterable[str]) -> str:
    """The same for one revision on every runner, though Windows checks out other line endings and no links."""
    result = hashlib.sha256()
    for name in sorted(names):
        path = root / name
        content = (
            path.readlink().as_posix().encode() if path.is_symlink() else path.read_bytes().replace(b"\r\n", b"\n")
        )
        result.update(os.fsencode(name) + b"\0" + hashlib.sha256(content).digest())
    return result.hexdigest()


def _repository(project: Path) -> Path | None:
    """The project's git repository. One that merely lies around it, and tracks none of it, does not count."""
    top = (git(project, "rev-parse", "--show-toplevel") or "").rstrip("\r\n")
    if top and (Path(top).resolve() == project or git(project, "ls-files", "--", *PROJECT_FILES)):
        return Path(top).resolve()
    return None


def _common_root(pipeline: Pipeline) -> Path:
    dotnet, project = pipeline.release.settings.dotnet, pipeline.project_folder
    return Path(os.path.commonpath([project, (project / dotnet.project).resolve().parent])) if dotnet else project


def _in_repository(root: Path) -> Iterator[Path]:
    """What a clean checkout would hold, with the edits and the new files that git does not ignore."""

    @cache
    def in_leftovers(folder: Path) -> bool:
        return folder != root and (_is_leftover(folder) or in_leftovers(folder.parent))

    for options in (["--cached"], ["--others", "--exclude-standard"]):
        for name in entries(root, "ls-files", *options):
            path, tracked = root / name, options == ["--cached"]
            if not tracked and (
                in_leftovers(path if name.endswith("/") else path.parent) or _LEFTOVER_FILES.fullmatch(path.name)
            ):
                continue
            if path.is_dir() and not path.is_symlink():
                yield from _in_repository(path) if (path / ".git").exists() else _in_folder(path)
            elif "obj" not in path.parts or not any(_is_dotnet_output(p) for p in path.parents if p.name == "obj"):
                yield path


def _in_folder(root: Path) -> Iterator[Path]:
    for path in root.iterdir():
        if path.is_dir() and not path.is_symlink():
            yield from () if _is_leftover(path) else _in_folder(path)
        elif (path.is_file() or path.is_symlink()) and not _LEFTOVER_FILES.fullmatch(path.name):
            yield path


def _is_dotnet_output(folder: Path) -> bool:
    return folder.name in ("bin", "obj") and any(folder.parent.glob("*.??proj"))


def _is_leftover(folder: Path) -> bool:
    """Output of an earlier build, which a new build would pick up as up to date."""
    beside_project = any((folder.parent / name).exists() for name in PROJECT_FILES)
    return (
        _LEFTOVER_FOLDERS.fullmatch(folder.name) is not None
        or (folder.name == "dist" and beside_project)
        or (folder.parent.name == "build" and re.match(r"(lib|temp|bdist)(\.|$)", folder.name) is not None)
        or _is_dotnet_output(folder)
        or any((folder / sign).exists() for sign in _SIGNS_OF_OUTPUT)
        or ((folder / FILE_NAME).exists() and (folder / CHECKSUMS).exists())
    )
