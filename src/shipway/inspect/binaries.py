"""Recognise a binary by its content, and gather the facts about it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from shipway.inspect import instrumentation
from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.cpu import float_mode
from shipway.inspect.cpu.census import take_census
from shipway.inspect.cpu.examination import examine
from shipway.inspect.facts import Binary, Census, DeviceCode, NativeCode
from shipway.inspect.formats import bundle, cuda, macho, managed
from shipway.inspect.image import Image
from shipway.inspect.machine.toolchain import unoptimized_units
from shipway.inspect.machine.verdict import find_functions, judge_image

HEAD_SIZE = 4096
_AMDGPU = DeviceCode("unknown", "AMDGPU device code is not inspected", accelerator="rocm")
_BINARY_NAME = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd|exe|fatbin|cubin)$", re.IGNORECASE)
# A file that is named like a library may rightly be a linker script, a static library, or a symbolic link's text.
_STAND_IN = re.compile(rb"\s*(/\*|INPUT\b|GROUP\b|OUTPUT_FORMAT\b|!<arch>)")
_LINK_TEXT = re.compile(rb"[\w./+-]+\.(so[.\d]*|dylib|pyd|dll)\Z")
LARGEST_POINTER = 1024
_POINTER = re.compile(rb"version \S+/spec/v\d+\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\nsize \d+\s*")


def recognise(head: bytes, name: str) -> str | None:
    """Return a file's binary format, such as "elf", from its first bytes and its name, or None if it is no binary.

    The format is "damaged" if the name promises a binary and the content is not one.
    """
    if head.startswith(b"\x7fELF"):
        return "elf"
    if _is_pe(head):
        return "pe"
    if macho.recognise(head):
        return "macho"
    if head.startswith(cuda.MAGIC):
        return "fatbin"
    if name.lower().endswith(".ptx") and cuda.is_ptx(head):
        return "ptx"
    base_name = name.rpartition("/")[2]
    if not _BINARY_NAME.search(name) or _STAND_IN.match(head) or base_name.startswith("._"):
        return None
    if _LINK_TEXT.match(head) and base_name.startswith("lib") and not re.search(r"\.(cpython|abi3|pypy)", base_name):
        return None
    return "wasm" if head.startswith(b"\0asm") else "damaged"


def _is_pe(head: bytes) -> bool:
    # Any text can start with MZ, so the PE signature has to follow, or the header that linkers write.
    offset = int.from_bytes(head[0x3C:0x40], "little")
    return head[:2] == b"MZ" and (head[offset : offset + 4] == b"PE\0\0" or head[:4] in (b"MZ\x90\0", b"MZx\0"))


def read_images(blob: Blob, format: str) -> list[Image]:
    """Parse an ELF, PE or Mach-O file into images: one for each slice of a universal Mach-O file, or else one."""
    # Readers are imported on demand, because a package seldom holds more than one format.
    if format == "elf":
        from shipway.inspect.formats import elf

        return [elf.read(blob)]
    if format == "pe":
        from shipway.inspect.formats import pe

        return [pe.read(blob)]
    return macho.read(blob)


def inspect_binary(blob: Blob, path: str, format: str, judge: bool = True) -> list[Binary]:
    """Return the facts about a binary file: one entry for each slice, and for each binary bundled in a .NET app.

    Raise MalformedError if the file cannot be read whole. If `judge` is false, the code is judged only where the debug
    info records an unoptimized source file, and bundled binaries are skipped.
    """
    if format == "damaged":
        cause = "it is empty" if not blob.size else "it is not ELF, PE or Mach-O"
        if _LINK_TEXT.match(blob.peek(0, HEAD_SIZE)):
            cause = "it holds only the text of a symbolic link, which no installer follows"
        raise MalformedError(f"named like a binary, but {cause}")
    if format == "wasm":
        native = NativeCode("unknown", "shipway cannot read WebAssembly code", blob.size, unreadable=True)
        return [Binary(path, format, "wasm32", "object", blob.size, native=native)]
    try:
        if format in ("fatbin", "ptx"):
            device = cuda.read_fatbin(blob) if format == "fatbin" else cuda.read_ptx(blob)
            return [Binary(path, format, "cuda", "device", blob.size, device=device)]
        images = read_images(blob, format)
        found = [_all_facts(i, blob, path) if judge or unoptimized_units(i) else _header_facts(i, path) for i in images]
        return [*found, *_bundled_binaries(images[0], blob, path)] if judge and images else found
    except (MalformedError, OSError):
        raise
    except Exception as error:
        # The libraries that read headers and compressed cubins fail in many ways on bad bytes.
        raise MalformedError(f"cut short or damaged: not valid {format.upper()} ({error})") from error


def _bundled_binaries(image: Image, blob: Blob, path: str) -> Iterator[Binary]:
    for name, content in bundle.files_in(image, blob):
        if (format := recognise(content.peek(0, HEAD_SIZE), name)) in ("elf", "pe", "macho"):
            whole = Blob.of(content.read(0, content.size))
            for inner in read_images(whole, str(format)):
                yield replace(_all_facts(inner, whole, f"{path}!/{name}"), nested=True)


def _header_facts(image: Image, path: str) -> Binary:
    """Return the facts that an image's headers and symbol tables give, without judging its code."""
    modules = (name.partition("_")[2] for name in image.loaded.modules if name.startswith("PyInit_"))
    linkage = image.linkage._replace(modules=tuple(sorted(modules)))
    return Binary(path, image.format, image.arch, image.kind, image.size, image.os, linkage, image.symbols)


def _all_facts(image: Image, blob: Blob, path: str) -> Binary:
    """Return all facts about an image, including the verdicts on its native, managed and GPU code."""
    if image.kind == "device":
        device = cuda.read_cubin(blob) if image.arch == "cuda" else _AMDGPU
        return replace(_header_facts(image, path), device=device)
    assembly = managed.read(image.clr_metadata) if image.clr_metadata else None
    is_native = bool(image.code) or (assembly is None and image.kind != "symbols")
    functions = find_functions(image) if is_native else None
    native = judge_image(image, functions) if is_native else None
    if assembly and native and native.verdict == "unknown" and (image.ready_to_run or not native.unreadable):
        # ReadyToRun code is a cache of the IL, which was judged. The start-up stub of any assembly says nothing.
        native = None
    device = cuda.read_sections(image.data)
    if device is None and any(section.name in (".hip_fatbin", ".hip_fat") for section in image.data):
        device = _AMDGPU
    binary = replace(_header_facts(image, path), native=native, managed=assembly, device=device, layout=image.layout)
    if not (is_native and binary.loadable and (native or not assembly)):
        return binary
    return replace(
        binary,
        cpu=examine(image, functions) if functions else None,
        census=take_census(image, functions) if functions else Census(),
        float_mode=float_mode.changed_at_load(image),
        instrumentation=tuple(instrumentation.found_in(image)),
    )


def is_pointer(content: bytes) -> bool:
    return _POINTER.fullmatch(content) is not None
