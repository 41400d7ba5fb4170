"""Hash the project's sources, and copy them for each cell. The user's tree is only read."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from shipway import files
from shipway.child_environment import DEFAULT_EPOCH
from shipway.errors import BuildError, UsageError
from shipway.host.processes import Log
from shipway.pipeline.addresses import folder_named
from shipway.pipeline.indexes import static_folders
from shipway.pipeline.kinds import CHECKSUMS, FOLDER_LOCK, REPORT
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.nuget_ids import other_projects
from shipway.pipeline.project import lookup, read_toml
from shipway.pipeline.project_reading import discovers_top_level_packages
from shipway.pipeline.wheel_variants import INDEX_FILE_SUFFIX
from shipway.sources import history
from shipway.sources.history import entries, git
from shipway.sources.listing import files_in_folder, files_in_repository, ignored_in_packages, repository_of
from shipway.sources.record import Source
from shipway.terminal import printable

CODE_SUFFIXES = (".py", ".pyx", ".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hpp", ".rs", ".cs", ".fs", ".f90")
_ABOUT_THE_FOLDER = re.compile(rf"\..*|README.*|{CHECKSUMS}|{re.escape(REPORT)}")
_IN_AN_INDEX = re.compile(rf"index\.html|.*\.(whl|tar\.gz|metadata)|.*{INDEX_FILE_SUFFIX}|{re.escape(FOLDER_LOCK)}")
_UNTRACKED_RECORDED = 20


@dataclass(frozen=True)
class Sources:
    """A project's source files with their hashes and git state, from which each build gets its own copy."""

    root: Path
    """The folder that is copied. It is the whole repository, so that a project in a subfolder keeps its neighbours."""
    project: Path
    """The project's folder, relative to the root."""
    hashes: dict[str, str]
    """The hash of each source file, by its path relative to the root."""
    build_key: str
    """A digest that changes whenever anything changes that a build can see."""
    source: Source
    needs_history: bool
    """Whether a staged copy needs the git history too."""
    tracked: tuple[str, ...]
    """The source files that git tracks, or all source files if there is no commit."""
    ignored: tuple[str, ...] = ()
    """The git-ignored files that a backend might pack if it saw them. They are no sources."""
    project_digest: str = ""
    """A digest like `source.digest`, but without the pipeline and the workflows, which can change after a release."""
    released_commit: str | None = None
    """The commit of the release that this build adds to. A version that comes from git is read as of that commit."""
    strays: tuple[str, ...] = ()
    """The project's files that git does not track, leaving out the pipeline and prebuilt libraries."""
    answers: dict[str, str] = field(default_factory=dict, compare=False)
    """What this run has learned of these sources, as from a backend or MSBuild, by the key of the question."""

    @property
    def files(self) -> Iterable[Path]:
        return (self.root / name for name in self.hashes)

    @property
    def project_folder(self) -> Path:
        return self.root / self.project

    def at(self, folder: str) -> "Sources":
        """Return the same sources with another project selected. `folder` is relative to the current project."""
        return replace(self, project=(self.project_folder / folder).resolve().relative_to(self.root))

    def with_history(self) -> "Sources":
        """Return these sources set to be staged with their git history, if there is a commit.

        This is for a build that records its commit and remote.
        """
        if self.source.revision is None:
            return self
        state = [self.source.revision, history.version_sources(self.root), history.origin_of(self.root)]
        return replace(self, needs_history=True, build_key=files.digest([self.build_key, state]))

    def key_for(self, packs_sources: bool) -> str:
        """Return the digest of what a build sees of the sources. Only an sdist holds the pipeline's own files."""
        # A package's notes and checks depend on what git tracks and ignores.
        return files.digest([self.build_key, [self.hashes, self.tracked] if packs_sources else self.ignored])

    def stage(self, folder: Path, log: Log) -> None:
        """Copy the sources into `folder` with fixed file times, and with the git history if the build needs it.

        Raise BuildError if a file has changed since it was hashed.
        """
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
            moment = int(DEFAULT_EPOCH) + (2 if _newer_than_its_output(source) else 0)
            os.utime(target, (moment, moment))
            if files.sha256(target) != expected:
                raise BuildError(f"{source} changed during the build. Run it again")
        if self.needs_history:
            history.hide_differences(self.root, folder)
        if self.needs_history and self.released_commit:
            history.pose_as(folder, self.released_commit)


def _newer_than_its_output(source: Path) -> bool:
    """Return whether a Cython source is over two seconds newer than the .c or .cpp file of the same name."""
    outputs = (source.with_suffix(suffix) for suffix in (".c", ".cpp") if source.suffix in (".pyx", ".pxd", ".py"))
    return any(
        output.is_file() and source.is_file() and output.stat().st_mtime + 2 < source.stat().st_mtime
        for output in outputs
    )


def read_sources(pipeline: Pipeline, output: Path) -> Sources:
    """List and hash the source files of a pipeline's project, without the `output` folder, and read their git state."""
    project = pipeline.project_folder
    output = output.resolve()
    repository = repository_of(project)
    root = repository or _common_root(pipeline)
    if project.is_relative_to(output):
        raise UsageError(f"the output folder {output} holds the project. Name a folder of its own, such as dist")
    found = set(files_in_repository(root) if repository else files_in_folder(root))
    revision = history.revision_of(root) if repository else None
    in_git = set(entries(root, "ls-files", "--recurse-submodules")) if revision else set()
    _refuse_to_hide_sources(output, found, {root / name for name in in_git})
    found -= _mistaken_for_a_package(pipeline, found)
    prebuilt = _prebuilt_files(pipeline)
    found |= prebuilt
    found -= _files_of_static_indexes(pipeline, found)
    paths = sorted({path for path in found if not path.is_relative_to(output) and os.path.lexists(path)})
    hashes = {path.relative_to(root).as_posix(): _hash(path) for path in paths}
    # A pipeline reaches a build through the cell, so a change to one variant leaves the others alone.
    visible = [
        (name, value, os.access(root / name, os.X_OK), _newer_than_its_output(root / name))
        for name, value in hashes.items()
        if root / name not in pipeline.files
    ]
    parts = [pipeline, *map(pipeline.of_variant, pipeline.release.projects)]
    if outside := next((part.project_folder for part in parts if not part.project_folder.is_relative_to(root)), None):
        raise UsageError(f"{outside} lies outside the repository {root}, so it cannot be part of this release")
    needs_history = revision is not None and any(map(_asks_git, parts))
    known = in_git if revision else hashes
    tracked = tuple(name for name in hashes if name in known)
    state = [revision, history.version_sources(root), tracked] if needs_history else None
    dirty = bool(git(root, "status", "--porcelain", "--untracked-files=no")) if revision else None
    untracked = [printable(name) for name in hashes if name not in known][:_UNTRACKED_RECORDED]
    # Only the job that packs has the files that an earlier job made, and all jobs have to agree on the sources.
    shared = {name: _portable_hash(root / name) for name in hashes if name in known or root / name not in prebuilt}
    source = Source(revision=revision, dirty=dirty, digest=_digest_of(shared), untracked=untracked)
    released = pipeline.released_commit
    key = files.digest([project.relative_to(root).as_posix(), visible, state, dirty and needs_history, released])
    unseen = set(ignored_in_packages(root) if repository else ()) - found
    written = [output, *_static_indexes(pipeline)]
    ignored = tuple(
        sorted(path.relative_to(root).as_posix() for path in unseen if not any(map(path.is_relative_to, written)))
    )
    own = {name: shared[name] for name in without_release_files(pipeline, root, shared)}
    strays = tuple(name for name in own if name not in known)
    folder = project.relative_to(root)
    return Sources(
        root, folder, hashes, key, source, needs_history, tracked, ignored, _digest_of(own), released, strays
    )


def without_release_files(pipeline: Pipeline, root: Path, names: Iterable[str]) -> list[str]:
    """Return the file names that are no pipeline, CI workflow, CI lock file or part of a static index.

    Such a file says how the project is released, or holds what was released, and is not its source.
    """
    sites = _static_indexes(pipeline)
    lock_files = pipeline.release.settings.ci.lock_files(pipeline.file.stem)

    def is_release_file(name: str) -> bool:
        is_for_ci = name.startswith((".github/", "azure-pipelines.")) or name in lock_files
        return is_for_ci or root / name in pipeline.files or _is_part_of_an_index(root / name, sites)

    return [name for name in names if not is_release_file(name)]


def _static_indexes(pipeline: Pipeline) -> list[Path]:
    return [folder_named(address).resolve() for address in static_folders(pipeline.release)]


def _is_part_of_an_index(path: Path, sites: list[Path]) -> bool:
    """Return whether a path is a page, package, metadata or lock file inside one of the static indexes `sites`."""
    return any(map(path.is_relative_to, sites)) and _IN_AN_INDEX.fullmatch(path.name) is not None


def _files_of_static_indexes(pipeline: Pipeline, found: set[Path]) -> set[Path]:
    """Return the pages and packages that publishing has put among the sources. An index among code is refused."""
    sites = [site for site in _static_indexes(pipeline) if not pipeline.project_folder.is_relative_to(site)]
    for site in sites:
        if code := sorted(path for path in found if path.is_relative_to(site) and path.suffix in CODE_SUFFIXES):
            raise UsageError(
                f"the static index {site} holds source files, such as {code[0].name}. "
                "Give the index a folder of its own, such as ./site"
            )
    return {path for path in found if _is_part_of_an_index(path, sites)}


def _prebuilt_files(pipeline: Pipeline) -> set[Path]:
    dotnet = pipeline.release.settings.dotnet
    patterns = (entry.pattern_for(name) for entry in (dotnet.prebuilt if dotnet else ()) for name in entry.runtime)
    return {file for pattern in patterns for file in files.matching(pipeline.project_folder, pattern)}


def _asks_git(pipeline: Pipeline) -> bool:
    """Return whether the build may read git's history: its version is dynamic, or its build system looks git-aware."""
    build_system = lookup(read_toml(pipeline.project_folder / "pyproject.toml"), "build-system")
    return pipeline.release.project.version is None or re.search("scm|vcs|git|meson", str(build_system)) is not None


def _refuse_to_hide_sources(output: Path, found: set[Path], tracked: set[Path]) -> None:
    """Raise UsageError if the output folder holds source files, since all that lies there is left out of the build."""
    in_a_package = any(parent / "__init__.py" in found for parent in (output, *output.parents))
    for path in sorted(path for path in found if path.is_relative_to(output)):
        is_data = (in_a_package or path in tracked) and not _ABOUT_THE_FOLDER.fullmatch(path.name)
        if is_data or path.suffix in CODE_SUFFIXES:
            raise UsageError(
                f"the output folder {output} holds source files, such as {path.name}. "
                "Name a folder of its own, such as dist"
            )


def _mistaken_for_a_package(pipeline: Pipeline, found: set[Path]) -> set[Path]:
    """Return the files of the pipeline's own folder if setuptools would take that folder for a package.

    Left among the sources, it would stop setuptools' discovery, or take the place of the project's one module.
    """
    folder = pipeline.file.resolve().parent
    if folder.parent != pipeline.project_folder or not discovers_top_level_packages(folder.parent):
        return set()
    inside = {path for path in found if path.is_relative_to(folder)}
    return inside if all(path.suffix in (".yml", ".yaml", ".md") for path in inside) else set()


def _hash(path: Path) -> str:
    """Return a file's SHA-256 or, for a symbolic link, a digest of its target's path and content."""
    if path.is_symlink():
        targets = sorted(filter(Path.is_file, [path, *path.rglob("*")] if path.is_dir() else [path]))
        return files.digest([str(path.readlink()), *map(files.sha256, targets)])
    return files.sha256(path)


def _portable_hash(path: Path) -> bytes:
    """Return a file's hash with CRLF read as LF, or the hash of a symbolic link's target path.

    It is the same on every runner, though Windows checks out other line endings and no links.
    """
    if path.is_symlink():
        return hashlib.sha256(os.fsencode(path.readlink().as_posix())).digest()
    content = hashlib.sha256()
    with path.open("rb") as stream:
        while piece := stream.read(1 << 20):
            # A last \r may be the start of a CRLF.
            while piece.endswith(b"\r") and (following := stream.read(1)):
                piece += following
            content.update(piece.replace(b"\r\n", b"\n"))
    return content.digest()


def _digest_of(hashes: dict[str, bytes]) -> str:
    return hashlib.sha256(b"".join(os.fsencode(name) + b"\0" + hashes[name] for name in sorted(hashes))).hexdigest()


def _common_root(pipeline: Pipeline) -> Path:
    release = pipeline.release
    project = pipeline.project_folder
    folders = [project / release.folder_of(variant) for variant in release.projects]
    if dotnet := release.settings.dotnet:
        named = [dotnet.project, *(other.file for other in other_projects(release))]
        folders += [project / (dotnet.cmake or dotnet.cargo or ""), *((project / name).parent for name in named)]
    return Path(os.path.commonpath([project, *(folder.resolve() for folder in folders)]))
