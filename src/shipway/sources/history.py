"""Ask git about the user's repository, and give a staged copy the same history and state."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from shipway import files
from shipway.child_environment import child_environment
from shipway.errors import ToolError
from shipway.host.processes import Log, output_of

_SUBMODULE_MODE = "160000 "


def _environment() -> dict[str, str]:
    """Return the environment in which git runs: no secrets, no repository overrides, and untranslated messages."""
    # Without GIT_OPTIONAL_LOCKS=0, `git status` would write to the user's index.
    return child_environment(passed=["GIT_CONFIG_*"]) | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


def git(folder: Path, *arguments: str, given: bytes = b"", answers: Collection[int] = (0,)) -> str:
    """Run git in a folder, with `given` as its stdin, and return its stdout.

    Raise ToolError if git is missing, or exits with a status that is not among `answers`.
    """
    answer = output_of(["git", *arguments], folder, _environment(), given, answers)
    if answer is None:
        raise ToolError(f"{folder} is in a git repository, and git is missing. Only git knows its sources: install it")
    return answer


def top_folder(folder: Path) -> Path | None:
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return None
    try:
        return Path(git(folder, "rev-parse", "--show-toplevel").rstrip("\r\n")).resolve()
    except ToolError as error:
        # git stops its search at a ceiling or a mount point, and passes over an empty .git folder.
        if "not a git repository (or any" in str(error):
            return None
        raise


def revision_of(root: Path) -> str | None:
    return commit_of(root, "HEAD")


def version_sources(root: Path) -> list[str]:
    """Return git's listing of the tags with their commits, and the current branch.

    A dynamic version can be derived from these as well as from the revision.
    """
    tags = git(root, "show-ref", "--tags", "--dereference", answers=(0, 1))
    return [tags, git(root, "symbolic-ref", "--quiet", "HEAD", answers=(0, 1))]


def tags_of(root: Path, *filters: str) -> list[str]:
    """Return the names of a repository's tags. `filters` are options of `git for-each-ref`."""
    return git(root, "for-each-ref", "--format=%(refname:strip=2)", *filters, "refs/tags").split()


def ordered_commit_time(root: Path) -> datetime:
    """Return HEAD's commit time, moved forward as far as needed to be a second later than that of every ancestor.

    Two commits can be made in one second, and a clock can be wrong, but nightlies have to sort as their commits do.
    """
    times: dict[str, int] = {}
    for line in git(root, "rev-list", "--topo-order", "--reverse", "--timestamp", "--parents", "HEAD").splitlines():
        seconds, commit, *parents = line.split()
        times[commit] = max([int(seconds), *(times[parent] + 1 for parent in parents)])
    return datetime.fromtimestamp(times[commit], UTC)


def is_shallow(root: Path) -> bool:
    return git(root, "rev-parse", "--is-shallow-repository").strip() == "true"


def commit_of(root: Path, name: str) -> str | None:
    arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return git(root, *arguments, answers=(0, 1)).strip() or None


def nearest_tag(root: Path, pattern: str) -> str | None:
    """Return the tag that matches a pattern and is closest to HEAD among its ancestors."""
    return git(root, "describe", "--tags", "--abbrev=0", f"--match={pattern}", answers=(0, 128)).strip() or None


def changed_since(root: Path, commit: str) -> list[str]:
    return list(filter(None, git(root, "diff", "--name-only", "--no-renames", "-z", commit, "--").split("\0")))


def origin_of(root: Path) -> str | None:
    """Return the URL of the remote "origin", or else of the first remote, without credentials.

    None if there is none.
    """
    remotes = git(root, "remote").split()
    if not remotes:
        return None
    url = git(root, "remote", "get-url", "--", "origin" if "origin" in remotes else remotes[0]).strip()
    return re.sub(r"^(https?://)[^/]*@|\?.*", lambda found: found[1] or "", url)


def entries(folder: Path, *arguments: str) -> list[str]:
    """Run a git listing command with -z and return its entries, so that file names can hold any character."""
    return list(filter(None, git(folder, *arguments, "-z").split("\0")))


def _feed(folder: Path, arguments: list[str], lines: Iterable[str]) -> None:
    """Run a git command with `lines` on its stdin, separated by NULs. Do nothing if there are no lines."""
    text = "".join(f"{line}\0" for line in lines)
    if text:
        git(folder, *arguments, given=os.fsencode(text))


def _repositories(root: Path) -> Iterator[Path]:
    """Yield the folder of each checked-out submodule, innermost first, and then `root` itself."""
    for entry in entries(root, "ls-files", "--stage"):
        if entry.startswith(_SUBMODULE_MODE) and ((inner := root / entry.partition("\t")[2]) / ".git").exists():
            yield from _repositories(inner)
    yield root


def clone(root: Path, copy: Path, log: Log) -> None:
    """Clone a repository and its submodules into `copy`, with the same git index, but check out no files.

    The index includes files that were added but not committed, since setuptools-scm packs what git lists.
    """
    for repository in sorted(set(_repositories(root))):
        target = copy / repository.relative_to(root)
        options = ["--quiet", "--no-checkout", "--config", "submodule.active=."]
        log.run(["git", "clone", *options, "--", repository, target], env=_environment())
        origin = origin_of(repository)
        git(
            target,
            "config",
            *(["--", "remote.origin.url", origin] if origin else ["--remove-section", "remote.origin"]),
        )
        _feed(target, ["update-index", "-z", "--index-info"], entries(repository, "ls-files", "--stage"))


def hide_differences(root: Path, copy: Path) -> None:
    """Make git treat the files of a staged copy as unchanged, except those that the user has edited.

    Only the user's edits may change a dynamic version: not line endings, file modes or files that were not copied.
    """
    refresh(root, copy)
    for repository in _repositories(root):
        target = copy / repository.relative_to(root)
        if differing := _edited(target):
            _feed(target, ["update-index", "--assume-unchanged", "-z", "--stdin"], differing - _edited(repository))


def pose_as(copy: Path, commit: str) -> None:
    """Make a staged copy look like a clean checkout of another commit, without changing its files."""
    git(copy, "reset", "--quiet", "--mixed", commit)
    _feed(copy, ["update-index", "--assume-unchanged", "-z", "--stdin"], _edited(copy))


def refresh(root: Path, copy: Path) -> None:
    """Refresh the git index of a staged copy and its submodules, or git would take every copied file for edited."""
    for repository in _repositories(root):
        if ((target := copy / repository.relative_to(root)) / ".git").exists():
            git(target, "update-index", "-q", "--refresh", answers=(0, 1))


def _edited(repository: Path) -> set[str]:
    status = entries(repository, "status", "--porcelain", "--untracked-files=no", "--no-renames")
    return {line[3:] for line in status if line[1] != " "}


def commit(root: Path, copy: Path, tracked: Iterable[str], log: Log, epoch: str) -> None:
    """Commit the tracked files of a staged copy, with their edits. Meson packs only what is committed."""
    # A submodule's files then count as plain files.
    submodules = list(_repositories(root))[:-1] if (root / ".git").exists() else []
    for submodule in submodules:
        files.remove_tree(copy / submodule.relative_to(root) / ".git")
    for step in (["init", "--quiet"], ["read-tree", "--empty"]):
        log.run(["git", *step], copy, _environment())
    _feed(copy, ["update-index", "--add", "-z", "--stdin"], tracked)
    if git(copy, "status", "--porcelain", "--untracked-files=no"):
        who = {"NAME": "shipway", "EMAIL": "shipway@localhost", "DATE": f"@{epoch} +0000"}
        identity = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()}
        command = ["git", "-c", "commit.gpgsign=false", "commit", "--quiet", "--no-verify", "-m", "Stage"]
        log.run(command, copy, _environment() | identity)
