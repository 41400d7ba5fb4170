"""Which files are a project's sources, and which are leftovers of earlier builds."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from shipway.pipeline.kinds import CHECKSUMS, MANIFEST
from shipway.pipeline.project import PROJECT_FILES, is_project
from shipway.sources.history import entries, git, top_folder

_LEFTOVER_FOLDERS = re.compile(r"\.(git|hg|svn|nox|tox|eggs|vs|\w+_cache)|__pycache__|_skbuild|wheelhouse|.*\.egg-info")
_LEFTOVER_FILES = re.compile(r"\.git|.*\.(o|pyc|pyd|whl|s?nupkg|abi3\.so|cpython-[\w-]+\.so)")
_OF_A_TOOL = re.compile(r"\..*|.*(~|\.dSYM|\.user)|node_modules|TestResults")
# Builds collect the files of these folders, as they do those of a Python package or a .NET project.
_COLLECTED = ("src", "runtimes")
_SIGNS_OF_OUTPUT = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG", "meson-private")


def source_files(project: Path) -> list[Path]:
    """Return the source files under a project's folder, as git lists them if the project is in a repository."""
    repository = repository_of(project)
    return [
        path
        for path in (files_in_repository(repository) if repository else files_in_folder(project))
        if path.is_relative_to(project)
    ]


def repository_of(project: Path) -> Path | None:
    """Return the top folder of the project's git repository, or None.

    A repository that merely lies around the project, and does not track it, does not count.
    """
    top = top_folder(project)
    if top and (top == project or git(project, "ls-files", "--", *(PROJECT_FILES if is_project(project) else ()))):
        return top
    return None


def files_in_repository(root: Path) -> Iterator[Path]:
    """Yield the files that git tracks, and the new files that are neither ignored nor leftovers of a build.

    Submodules are included.
    """

    @cache
    def in_leftovers(folder: Path) -> bool:
        """Return whether a folder, or one above it in the repository, is left over from a build."""
        return folder != root and (_is_leftover(folder) or in_leftovers(folder.parent))

    for options in (["--cached"], ["--others", "--exclude-standard"]):
        for name in entries(root, "ls-files", *options):
            path = root / name
            tracked = options == ["--cached"]
            if not tracked and (
                in_leftovers(path if name.endswith("/") else path.parent) or _LEFTOVER_FILES.fullmatch(path.name)
            ):
                continue
            if path.is_dir() and not path.is_symlink():
                yield from files_in_repository(path) if (path / ".git").exists() else files_in_folder(path)
            elif "obj" not in path.parts or not any(_is_dotnet_output(p) for p in path.parents if p.name == "obj"):
                yield path


def ignored_in_packages(root: Path) -> Iterator[Path]:
    """Yield the git-ignored files that lie where a build collects files, except leftovers and hidden files."""
    for name in entries(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"):
        path = root / name
        folders = [folder for folder in (path, *path.parents) if folder.is_relative_to(root)]
        inner = folders[:-1]
        is_collected = any(f.name in _COLLECTED or (f / "__init__.py").is_file() for f in inner) or any(
            any(folder.glob("*.??proj")) for folder in folders
        )
        if is_collected and not any(_is_leftover(folder) for folder in inner):
            found = files_in_folder(path) if name.endswith("/") else [path]
            yield from (file for file in found if not _is_by_product(file, root))


def _is_by_product(file: Path, root: Path) -> bool:
    """Return whether a git-ignored file was left by a build, an editor or another tool."""
    is_cythons = file.suffix in (".c", ".cpp", ".html") and any(file.with_suffix(s).exists() for s in (".pyx", ".py"))
    is_a_tools = any(map(_OF_A_TOOL.fullmatch, file.relative_to(root).parts))
    return is_cythons or is_a_tools or _LEFTOVER_FILES.fullmatch(file.name) is not None


def files_in_folder(root: Path) -> Iterator[Path]:
    """Yield every file and symbolic link under a folder, except leftovers of builds. git is not asked."""
    for path in root.iterdir():
        if path.is_dir() and not path.is_symlink():
            if not _is_leftover(path):
                yield from files_in_folder(path)
        elif (path.is_file() or path.is_symlink()) and not _LEFTOVER_FILES.fullmatch(path.name):
            yield path


def _is_dotnet_output(folder: Path) -> bool:
    return folder.name in ("bin", "obj") and any(folder.parent.glob("*.??proj"))


def _is_leftover(folder: Path) -> bool:
    """Return whether a folder holds no sources, but build output, a cache, an environment or version control data.

    A new build would take an earlier build's output for up to date.
    """
    beside_project = any((folder.parent / name).exists() for name in PROJECT_FILES)
    return (
        _LEFTOVER_FOLDERS.fullmatch(folder.name) is not None
        or (folder.name == "dist" and beside_project)
        or (folder.parent.name == "build" and re.match(r"(lib|temp|bdist)(\.|$)", folder.name) is not None)
        or _is_dotnet_output(folder)
        or any((folder / sign).exists() for sign in _SIGNS_OF_OUTPUT)
        or ((folder / MANIFEST).exists() and (folder / CHECKSUMS).exists())
    )
