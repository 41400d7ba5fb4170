"""A wheel, unpacked so that it can be changed, and packed again to the same bytes each time."""

import base64
import csv
import hashlib
import io
import re
from collections.abc import Iterator
from pathlib import Path

from shipway.errors import BuildError
from shipway.inspect.binaries import HEAD_SIZE, read_images, recognise
from shipway.inspect.blob import Blob
from shipway.inspect.image import Image
from shipway.packages.zips import files_in, unpack_zip, write_zip
from shipway.pipeline.wheel_variants import split_label


def images_in(file: Path) -> list[Image]:
    """Return the parsed headers of an ELF, PE or Mach-O file, one for each architecture in it.

    Any other file gives an empty list. So does a damaged one, which is left for the gate to report.
    """
    with file.open("rb") as stream:
        format = recognise(stream.read(HEAD_SIZE), file.name)
        try:
            return read_images(Blob(stream, file.stat().st_size), format) if format in ("elf", "pe", "macho") else []
        except Exception:
            return []


class WheelTree:
    """A wheel that is unpacked into a folder, so that it can be edited and packed again."""

    def __init__(self, wheel: Path, folder: Path) -> None:
        """Unpack `wheel` into `folder`, or raise BuildError if it is not a valid wheel."""
        self.folder = folder
        unpack_zip(wheel, folder)
        self.name_parts = split_label(wheel.name)[0].removesuffix(wheel.suffix).split("-")
        if len(list(folder.glob("*.dist-info"))) != 1 or len(self.name_parts) not in (5, 6):
            raise BuildError(f"{wheel.name} is not a valid wheel")

    @property
    def dist_info(self) -> Path:
        return next(self.folder.glob("*.dist-info"))

    def images(self) -> Iterator[tuple[Path, Image]]:
        """Yield each native binary in the wheel, with the parsed headers of its first architecture."""
        return ((file, image) for file in files_in(self.folder).values() for image in images_in(file)[:1])

    def set_platform(self, platforms: list[str]) -> None:
        self.name_parts[-1] = ".".join(platforms)
        self._write_tags()

    def set_python(self, python: str, abi: str) -> None:
        """Set the wheel's Python and ABI tags. A tag that already covers them, such as py2.py3-none, is kept."""
        if not (self.name_parts[-2] == abi and python in self.name_parts[-3].split(".")):
            self.name_parts[-3:-1] = [python, abi]
            self._write_tags()

    def _write_tags(self) -> None:
        pythons, abis, platforms = (part.split(".") for part in self.name_parts[-3:])
        tags = "".join(f"Tag: {python}-{abi}-{name}\n" for python in pythons for abi in abis for name in platforms)
        file = self.dist_info / "WHEEL"
        kept = re.sub(r"(?m)^Tag:.*\n?", "", file.read_text(encoding="utf-8")).rstrip("\n")
        file.write_text(f"{kept}\n{tags}", encoding="utf-8", newline="\n")

    def pack(self, output: Path) -> Path:
        """Zip the tree into a wheel in the folder `output`, with a new RECORD, and return that file."""
        record = f"{self.dist_info.name}/RECORD"
        members = {name: path for name, path in files_in(self.folder).items() if name != record}
        ordered = sorted(members.items(), key=lambda member: member[0].startswith(f"{self.dist_info.name}/"))
        rows = io.StringIO()
        csv.writer(rows, lineterminator="\n").writerows(
            [*((name, _record_hash(path), path.stat().st_size) for name, path in ordered), (record, "", "")]
        )
        wheel = output / f"{'-'.join(self.name_parts)}.whl"
        write_zip(wheel, [*ordered, (record, rows.getvalue().encode())])
        return wheel


def _record_hash(file: Path) -> str:
    with file.open("rb") as stream:
        return "sha256=" + base64.urlsafe_b64encode(hashlib.file_digest(stream, "sha256").digest()).decode().rstrip("=")
