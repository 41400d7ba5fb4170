"""Make libraries from a wheel find each other in one flat folder, as NuGet lays them out.

The new paths are never longer than the old ones, so they are written in place, and no tool is needed.
"""

from collections.abc import Mapping

import pefile

from shipway.errors import BuildError
from shipway.inspect.blob import Blob
from shipway.inspect.facts import Binary
from shipway.inspect.formats import macho
from shipway.inspect.loaders import base_name
from shipway.packages.binaries.macho_signature import sign_again


def flatten(data: bytes, binary: Binary, neighbours: Mapping[str, str]) -> bytes:
    """`neighbours` has the name of each library that will lie beside it, with the name that it will have there."""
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
    paths = binary.linkage.search_paths
    old = ":".join(paths).encode()
    if {"$ORIGIN", "$ORIGIN/", "$ORIGIN/."} & set(paths) or len(old) <= len("$ORIGIN"):
        return data
    # Only the head is overwritten, because a linker lets other names share a string's tail.
    return data.replace(b"\0" + old + b"\0", b"\0$ORIGIN\0" + old[8:] + b"\0")


def _flat_path(old: str, is_search_path: bool, neighbour: str | None) -> str | None:
    if is_search_path:
        return "@loader_path" if old.startswith("@loader_path/") else None
    new = f"{'@rpath' if old.startswith('@rpath/') else '@loader_path'}/{neighbour}"
    return new if neighbour and old.startswith(("@", "/")) and len(new) <= len(old) else None


def flatten_macho(data: bytes, path: str, neighbours: Mapping[str, str]) -> bytes:
    result = bytearray(data)
    for start, size in macho.slices(Blob.of(data)):
        signature = None
        for kind, offset, command in macho.load_commands(Blob.of(data).part(start, size)):
            if kind == macho.CODE_SIGNATURE:
                signature = command.unpack("<I", 8)[0]
            if kind not in (*macho.LIBRARIES, macho.RPATH):
                continue
            at = command.unpack("<I", 8)[0]
            old = command.text(at)
            name = old.rpartition("/")[2]
            if new := _flat_path(old, kind == macho.RPATH, neighbours.get(name)):
                # dyld refuses a search path that is given twice.
                if kind == macho.RPATH and b"@loader_path\0" in result[start : start + offset + 4096]:
                    continue
                result[start + offset + at : start + offset + command.size] = new.encode().ljust(
                    command.size - at, b"\0"
                )
        if signature and result[start : start + size] != data[start : start + size]:
            sign_again(result, start, start + signature, path)
    return bytes(result)
