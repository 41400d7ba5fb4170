"""Run the steps, and copy the tree that they leave.

shipway imports this file. It also starts it in a container, on a Python 3.9 that has only the standard library.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

FINISHED = "finished"
"""The name of the file that a container writes beside the prefix once the steps are done.

The file is empty, or names a file that the steps changed in the container itself.
"""
_SCRATCH = re.compile(r"/(proc|sys|dev|run|host|project|opt/shipway-[\w-]+|var/(cache|log))|.*/(\.cache|__pycache__)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)


def run_steps(
    commands: Sequence[Sequence[str]],
    project: Path,
    prefix: Path,
    environment: Mapping[str, str],
    execute: Callable[[list[str], Path, dict[str, str]], object],
    which: Callable[..., str | None] = shutil.which,
    python: str = sys.executable,
) -> None:
    """Run each of the pipeline's `before` commands, with no shell.

    As in a script, `cd` and `export` hold for the later commands. Raise LookupError if a program or a folder is
    missing.
    """
    for name in ("include", "lib"):
        (prefix / name).mkdir(parents=True, exist_ok=True)
    folder = project
    lasting = dict(environment)
    for command in commands:
        words = list(command[1:] if command[0] == "export" else command)
        assigned = {}
        while words and _ASSIGNMENT.fullmatch(words[0]):
            name, _, assigned[name] = words.pop(0).partition("=")
        if not words:
            lasting.update(assigned)
        elif words[0] == "cd" and len(words) == 2:
            folder = Path(os.path.normpath(folder / words[1]))
            if not folder.is_dir():
                raise LookupError(f'a step under "before" changes to {words[1]}, which is not a folder')
        else:
            variables = {**lasting, **assigned, "PWD": str(folder)}
            named = words[0] if Path(words[0]).name == words[0] else str(folder / words[0])
            program = python if named in ("python", "python3") else which(named, path=variables["PATH"])
            if program is None:
                raise LookupError(f'a step under "before" starts {words[0]}, which was not found. Steps have no shell')
            execute([program, *words[1:]], folder, variables)


def mirror(source: Path, target: Path, relocate: bool = False) -> None:
    """Make the folder `target` a copy of `source`, with links, modes, times and empty folders.

    Entries named .shipway-* are neither copied nor removed. With `relocate`, links and text files that name `source`,
    as CMakeCache.txt does, come to name `target`.
    """
    spellings = ((str(source), str(target)), (source.as_posix(), target.as_posix())) if relocate else ()

    def moved(data: bytes) -> bytes:
        for old, new in spellings:
            data = data.replace(os.fsencode(old), os.fsencode(new))
        return data

    def copy(origin: Path, place: Path) -> None:
        if origin.is_symlink():
            link = str(origin.readlink())
            pointed_at = Path(os.path.normpath(origin.parent / link))
            # A relative link that leaves the tree would lead elsewhere from the new place.
            link = link if source in (pointed_at, *pointed_at.parents) else str(pointed_at)
            place.symlink_to(os.fsdecode(moved(os.fsencode(link))), origin.is_dir())
        elif origin.is_dir():
            place.mkdir(parents=True, exist_ok=True)
            for entry in _entries(origin):
                copy(entry, place / entry.name)
            shutil.copystat(origin, place)
        elif origin.is_file():
            if relocate and _is_text(origin):
                place.write_bytes(moved(origin.read_bytes()))
            else:
                shutil.copyfile(origin, place)
            shutil.copystat(origin, place)

    if target.is_dir():
        _empty(target)
    copy(source, target)


def _entries(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not entry.name.startswith(".shipway-")]


def _empty(folder: Path) -> None:
    folder.chmod(stat.S_IRWXU)
    for entry in _entries(folder):
        if entry.is_symlink() or not entry.is_dir():
            entry.unlink()
        else:
            _empty(entry)
            if not any(entry.iterdir()):
                entry.rmdir()


def _is_text(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.stat().st_size < 1 << 24 and b"\0" not in stream.read()


def _changed_since(moment: int, folder: str = "/") -> str:
    """Return the path of a file in the container that changed since `moment`, or "" if none did.

    The project, shipway's mounts, caches and read-only file systems do not count.
    """
    if _SCRATCH.fullmatch(folder) or not os.access(folder, os.R_OK | os.X_OK):
        return ""
    if sys.platform != "win32" and folder != "/" and os.statvfs(folder).f_flag & os.ST_RDONLY:
        return ""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            if found := _changed_since(moment, entry.path):
                return found
        elif entry.stat(follow_symlinks=False).st_ctime_ns >= moment:
            return entry.path
    return ""


def _execute(command: list[str], folder: Path, environment: dict[str, str]) -> None:
    print("running", *command, flush=True)
    if status := subprocess.call(command, cwd=folder, env=environment):
        sys.exit(f"the step {Path(command[0]).name} failed with exit status {status}")


def main() -> None:
    """Run the steps inside a container and save the resulting tree, or restore a saved tree over the sources."""
    settings = json.loads(Path(__file__).with_name("steps.json").read_bytes())
    home = Path(settings["home"])
    root = Path(settings["root"])
    if settings["restore"]:
        added = {root / name: (root / name).read_bytes() for name in settings["added"]}
        mirror(home / "src", root)
        for file in (file for file in added if not file.exists()):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(added[file])
        return
    with tempfile.TemporaryFile() as clock:
        started = os.fstat(clock.fileno()).st_ctime_ns
    try:
        run_steps(settings["commands"], Path(settings["project"]), home / "prefix", os.environ, _execute)
        if not (outside := _changed_since(started)):
            mirror(root, home / "src")
    except (LookupError, OSError) as error:
        sys.exit(f"error: {error}")
    finally:
        # The container runs as root, and this machine's user has to be able to clear the cache.
        subprocess.call(["chown", "-hR", f"{home.stat().st_uid}:{home.stat().st_gid}", str(home)])
    (home / f"{FINISHED}.partial").write_bytes(os.fsencode(outside))
    (home / f"{FINISHED}.partial").rename(home / FINISHED)


if __name__ == "__main__":
    main()
