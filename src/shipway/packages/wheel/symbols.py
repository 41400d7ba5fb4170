"""Put a wheel's symbols where the configuration wants them: nowhere, beside it, or inside it."""

import shutil
from contextlib import suppress
from pathlib import Path

from shipway import files
from shipway.builders.job import Job
from shipway.host import tools
from shipway.inspect import symbol_files
from shipway.inspect.blob import Blob, MalformedError
from shipway.packages.binaries import elf_strip, pe_strip
from shipway.packages.wheel.tree import WheelTree
from shipway.packages.zips import files_in, write_zip
from shipway.pipeline.kinds import KINDS

_STRIPPERS = {"elf": elf_strip.strip, "pe": pe_strip.strip}
_GUID_DIGITS = 32


def place_symbols(tree: WheelTree, job: Job) -> None:
    """Strip the debug symbols from a wheel, save them separately, or put them inside it, as the configuration asks.

    Separate symbols are gathered in the job's folder "symbols", laid out as debuggers look them up.
    """
    wanted = job.release.configuration.symbols
    inside = job.release.symbols_inside
    pdbs = {build_id: file for file, build_id in find_pdbs(job.work).items()}
    for file, image in tree.images():
        build_id = image.symbols.build_id or ""
        has_dwarf = image.symbols.embedded and image.format in _STRIPPERS and image.clr_metadata is None
        if has_dwarf and image.kind in ("library", "executable") and not inside:
            if wanted and build_id:
                # gdb knows a PE file by its GUID alone.
                name = build_id[:_GUID_DIGITS] if image.format == "pe" else build_id
                files.copy(file, job.folder("symbols") / ".build-id" / name[:2] / f"{name[2:]}.debug")
            _STRIPPERS[image.format](file)
        elif wanted and (pdb := pdbs.get(build_id)):
            files.copy(
                pdb,
                file.with_name(pdb.name) if inside else job.folder("symbols") / pdb.name / build_id.upper() / pdb.name,
            )
        elif wanted and image.format == "macho" and build_id and (dsymutil := tools.dsymutil()):
            bundle = (file.parent if inside else job.folder("symbols") / build_id.upper()) / f"{file.name}.dSYM"
            bundle.parent.mkdir(exist_ok=True)
            if "no debug symbols" in job.log.run([dsymutil, file, "-o", bundle], job.project):
                shutil.rmtree(bundle, ignore_errors=True)
    if not inside:
        for leaked in find_pdbs(tree.folder):
            leaked.unlink()


def pack_symbols(job: Job, stem: str) -> list[Path]:
    """Zip the symbols that `place_symbols` gathered, and return a list of that archive, or [] if there are none."""
    if not (members := files_in(job.folder("symbols"))):
        return []
    archive = job.folder("out") / f"{stem}{KINDS['symbols'].suffix}"
    write_zip(archive, members.items())
    return [archive]


def find_pdbs(folder: Path) -> dict[Path, str]:
    found = {}
    for file in sorted(filter(Path.is_file, folder.rglob("*.pdb"))):
        with file.open("rb") as stream, suppress(MalformedError):
            if symbol_files.is_pdb(stream.read(64), file.name):
                found[file] = symbol_files.pdb_id(Blob(stream, file.stat().st_size))
    return found
