"""Make libraries from a wheel find each other in one flat folder, as NuGet lays them out.

The new paths are never longer than the old ones, so they are written in place, and no tool is needed.
"""

from collections.abc import Collection

from shipway.inspect.blob import Blob
from shipway.inspect.facts import Binary
from shipway.inspect.formats import macho
from shipway.packages.binaries.macho_signature import sign_again


def flatten(data: bytes, binary: Binary, neighbours: Collection[str]) -> bytes:
    """`neighbours` are the names of the libraries that will lie beside it."""
    if not any(need.name.rpartition("/")[2] in neighbours for need in binary.linkage.needs):
        return data
    if binary.format == "elf":
        return _flatten_elf(data, binary)
    return flatten_macho(data, binary.path, neighbours) if binary.format == "macho" else data


def _flatten_elf(data: bytes, binary: Binary) -> bytes:
    paths = binary.linkage.search_paths
    old = ":".join(paths).encode()
    if {"$ORIGIN", "$ORIGIN/", "$ORIGIN/."} & set(paths) or len(old) <= len("$ORIGIN"):
        return data
    # Only the head is overwritten, because a linker lets other names share a string's tail.
    return data.replace(b"\0" + old + b"\0", b"\0$ORIGIN\0" + old[8:] + b"\0")


def flatten_macho(data: bytes, path: str, neighbours: Collection[str]) -> bytes:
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
            is_absolute = kind != macho.RPATH and old.startswith("/") and len(old) >= len(f"@loader_path/{name}")
            if (old.startswith("@loader_path/") or is_absolute) and (kind == macho.RPATH or name in neighbours):
                new = "@loader_path" if kind == macho.RPATH else f"@loader_path/{name}"
                # dyld refuses a search path that is given twice.
                if kind == macho.RPATH and b"@loader_path\0" in result[start : start + offset + 4096]:
                    continue
                result[start + offset + at : start + offset + command.size] = new.encode().ljust(
                    command.size - at, b"\0"
                )
        if signature and result[start : start + size] != data[start : start + size]:
            sign_again(result, start, start + signature, path)
    return bytes(result)
