"""Change where libraries look for each other, as for the one flat folder in which NuGet lays them out.

The new paths are never longer than the old ones, so they are written in place, and no tool is needed.
"""

import os
from collections.abc import Callable, Mapping, Sequence

import pefile

from shipway.errors import BuildError
from shipway.inspect.blob import Blob
from shipway.inspect.facts import Binary
from shipway.inspect.formats import macho
from shipway.inspect.formats.macho_signature import code_directories
from shipway.inspect.image import Image
from shipway.inspect.loaders import base_name


def flatten(data: bytes, binary: Binary, neighbours: Mapping[str, str]) -> bytes:
    """Return a library's bytes, changed so that it finds the libraries that it needs in its own folder.

    `neighbours` maps the present name of each library in that folder to the name that it will have there.
    """
    needed = {base_name(need.name) for need in binary.linkage.needs} & neighbours.keys()
    if not needed:
        return data
    if longer := next((name for name in needed if len(neighbours[name]) > len(name)), None):
        raise BuildError(f"{binary.name} needs {longer}, which the wrapper imports as {neighbours[longer]}. Name it so")
    if binary.format == "macho":
        return flatten_macho(data, binary.path, neighbours)
    for old in (name for name in sorted(needed) if neighbours[name] != name):
        if binary.format == "pe" and pefile.PE(data=data, fast_load=True).OPTIONAL_HEADER.DATA_DIRECTORY[4].Size:
            raise BuildError(
                f"{binary.name} is signed, so it cannot be told that {old} is {neighbours[old]}. Name it so"
            )
        data = data.replace(b"\0%b\0" % old.encode(), b"\0" + neighbours[old].encode().ljust(len(old) + 1, b"\0"))
    return _flatten_elf(data, binary) if binary.format == "elf" else data


def _flatten_elf(data: bytes, binary: Binary) -> bytes:
    """Return an ELF file's bytes with $ORIGIN as its rpath, unless the rpath has $ORIGIN already or is too short."""
    paths = binary.linkage.search_paths
    return data if {"$ORIGIN", "$ORIGIN/", "$ORIGIN/."} & set(paths) else _with_elf_paths(data, paths, ["$ORIGIN"])


def _with_elf_paths(data: bytes, old_paths: Sequence[str], new_paths: Sequence[str]) -> bytes:
    """Return an ELF file's bytes with its rpath overwritten by `new_paths`, or unchanged if those are not shorter."""
    old, new = os.fsencode(":".join(old_paths)), os.fsencode(":".join(new_paths))
    if len(new) >= len(old):
        return data
    # What follows the last slash stays, because a linker lets other names share a string's tail.
    head = (new + b"\0").ljust(old.rfind(b"/") + 1, b"\0")
    return data.replace(b"\0" + old + b"\0", b"\0" + head + old[len(head) :] + b"\0")


def without_search_paths(data: bytes, image: Image, name: str, is_unwanted: Callable[[str], bool]) -> bytes:
    """Return an ELF or Mach-O file's bytes without the rpath entries for which `is_unwanted` is true.

    The file's own folder takes the place of each such Mach-O entry, and of an ELF rpath that would be left empty.
    """
    if image.format == "elf":
        paths = image.linkage.search_paths
        return _with_elf_paths(data, paths, [path for path in paths if not is_unwanted(path)] or ["$ORIGIN"])
    # dyld refuses a search path that is given twice, so each gets another spelling.
    spellings: dict[str, str] = {}

    def new_path(old: str, is_search_path: bool) -> str | None:
        """Return a unique spelling of @loader_path to replace an unwanted rpath, or None to keep the path."""
        is_dropped = is_search_path and is_unwanted(old)
        return spellings.setdefault(old, "@loader_path" + "/." * (len(spellings) + 1)) if is_dropped else None

    return _rewrite_macho(data, name, new_path)


def _flat_path(old: str, is_search_path: bool, neighbour: str | None) -> str | None:
    """Return what a Mach-O rpath or library path becomes when all libraries share one folder, or None to keep it.

    `neighbour` is the name that the library will have in that folder, if it will be there.
    """
    if is_search_path:
        return "@loader_path" if old.startswith("@loader_path/") else None
    new = f"{'@rpath' if old.startswith('@rpath/') else '@loader_path'}/{neighbour}"
    return new if neighbour and old.startswith(("@", "/")) and len(new) <= len(old) else None


def flatten_macho(data: bytes, path: str, neighbours: Mapping[str, str]) -> bytes:
    """Return a Mach-O file's bytes, changed so that it loads the libraries in `neighbours` from its own folder.

    `neighbours` maps each library's present name to its name in that folder. `path` is for error messages.
    """
    return _rewrite_macho(data, path, lambda old, is_search: _flat_path(old, is_search, neighbours.get(base_name(old))))


def _rewrite_macho(data: bytes, path: str, new_path: Callable[[str, bool], str | None]) -> bytes:
    """Return a Mach-O file's bytes with its library paths and rpaths replaced, and its ad hoc signature renewed.

    `new_path` is given each path in the load commands and whether that is an rpath. It returns the replacement, or None
    to keep the path. A replacement that does not fit is skipped.
    """
    result = bytearray(data)
    for start, size in macho.slices(Blob.of(data)):
        signature = None
        for kind, offset, command in macho.load_commands(Blob.of(data).part(start, size)):
            if kind == macho.CODE_SIGNATURE:
                signature = command.unpack("<I", 8)[0]
            if kind not in (*macho.LIBRARIES, macho.RPATH):
                continue
            at = command.unpack("<I", 8)[0]
            if (new := new_path(command.text(at), kind == macho.RPATH)) and len(new) < command.size - at:
                # dyld refuses a search path that is given twice.
                if kind == macho.RPATH and new.encode() + b"\0" in result[start : start + offset + 4096]:
                    continue
                result[start + offset + at : start + offset + command.size] = new.encode().ljust(
                    command.size - at, b"\0"
                )
        if signature and result[start : start + size] != data[start : start + size]:
            sign_again(result, start, start + signature, path)
    return bytes(result)


def sign_again(data: bytearray, start: int, signature: int, name: str) -> None:
    """Recompute the ad hoc code signature of a Mach-O slice in `data`, in place.

    An ad hoc signature is only a hash of each page, so it needs no key. Any other signature raises BuildError. `start`
    and `signature` are the offsets of the slice and of its signature, and `name` is for the error message.
    """
    whole = Blob.of(bytes(data))
    for directory in code_directories(whole.part(signature, whole.size - signature)):
        if not directory.ad_hoc:
            raise BuildError(
                f"{name} is signed, so its search paths cannot be changed. Link it with @rpath and @loader_path"
            )
        hashes = directory.hashes_of(whole.part(start, directory.limit))
        at = signature + directory.hashes_at
        data[at : at + len(hashes)] = hashes
