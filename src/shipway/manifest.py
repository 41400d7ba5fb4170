"""manifest.json: what was built, from what, by what, and how it was judged.

Users keep these files. A later release has to read every earlier schema, so new fields need defaults.
"""

from pathlib import Path, PurePosixPath
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, field_validator

from shipway import files
from shipway.errors import UsageError
from shipway.pipeline.loading import Release
from shipway.pipeline.planning import Plan, expand

FILE_NAME = "manifest.json"
CHECKSUMS = "SHA256SUMS"
PACKAGE_KINDS = ("wheel", "sdist", "nuget", "nuget-symbols")
INSTALL_ONLY = "(install only)"
"""Stands for the command, where a rehearsal installs a package that has no smoke test."""


class Source(BaseModel):
    revision: str | None
    dirty: bool | None
    digest: str
    """Of the content of every source file, whatever its line endings on this machine."""
    untracked: list[str] = []
    """The first few source files that the revision does not hold."""


class SmokeResult(BaseModel):
    command: str
    status: Literal["passed", "failed", "not run"]
    gpu: bool = False
    where: str | None = None
    reason: str | None = None

    @property
    def key(self) -> tuple[str, bool]:
        """One command can be listed both with and without a GPU."""
        return self.command, self.gpu


class CellRecord(BaseModel):
    id: str
    status: Literal["built", "failed", "not built", "not selected"]
    builder: str | None = None
    reason: str | None = None
    cached: bool = False
    unsigned: bool = False
    """The pipeline's signing commands were left out, here or in a cell that this one is made from."""
    notes: list[str] = []
    smoke: list[SmokeResult] = []

    def merge_smoke(self, results: list[SmokeResult]) -> None:
        """Results from another machine fill in what was not run, and never hide a failure."""
        merged = {result.key: result for result in self.smoke}
        for result in results:
            known = merged.get(result.key)
            if known is None or result.status == "failed" or known.status == "not run":
                merged[result.key] = result
        self.smoke = list(merged.values())


class FileRecord(BaseModel):
    name: str
    """Relative to the manifest."""
    kind: str
    sha256: str
    size: int
    cell: str
    builder: str
    tools: dict[str, str] = {}
    verdicts: list[dict[str, Any]] = []

    @field_validator("name")
    @classmethod
    def _stays_in_the_folder(cls, name: str) -> str:
        if not name or name.startswith("/") or ".." in PurePosixPath(name).parts or "\\" in name or ":" in name:
            raise ValueError(f"{name!r} is not a path inside the folder")
        return name


class Gate(BaseModel):
    ok: bool
    summary: dict[str, int]
    findings: list[dict[str, Any]]


class Manifest(BaseModel):
    model_config = {"serialize_by_alias": True, "alias_generator": lambda name: name.rstrip("_")}

    schema_: Literal[1] = 1
    shipway: str
    version: str | None = None
    configuration: str
    complete: bool = False
    source: Source
    pipeline: Release
    plan: dict[str, Any]
    cells: list[CellRecord]
    files: list[FileRecord]
    gate: Gate | None = None
    """None until the gate has run."""

    def expanded(self) -> Plan:
        return expand(self.pipeline)

    def cell(self, cell_id: str) -> CellRecord:
        return next(cell for cell in self.cells if cell.id == cell_id)

    def failed_smoke_tests(self) -> list[tuple[str, SmokeResult]]:
        return [(cell.id, result) for cell in self.cells for result in cell.smoke if result.status == "failed"]

    def altered_files(self, folder: Path) -> list[str]:
        """A message for each file that is not what was recorded."""
        faults = []
        for record in self.files:
            if not (folder / record.name).is_file():
                faults.append(f"{folder / record.name} is missing")
            elif files.sha256(folder / record.name) != record.sha256:
                faults.append(
                    f"{folder / record.name} has changed since it was built: its hash is not the recorded one"
                )
        return faults

    def save(self, folder: Path) -> None:
        files.write_text(folder / CHECKSUMS, "".join(f"{record.sha256}  {record.name}\n" for record in self.files))
        files.write_text(folder / FILE_NAME, self.model_dump_json(indent=1) + "\n")


def read_manifest(folder: Path) -> Manifest:
    file = folder / FILE_NAME
    if not file.is_file():
        raise UsageError(f"{folder} holds no {FILE_NAME}. It is written by `shipway build` and `shipway collect`")
    try:
        return Manifest.model_validate_json(file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("schema",):
            raise UsageError(f"{file} was written by a later shipway. Upgrade to read it") from None
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"{file} is damaged, or is not a shipway manifest: {where}: {first['msg']}") from None
