"""The output folder: each final package once, its manifest, and the gate's verdict on them."""

from collections.abc import Mapping
from json import loads
from pathlib import Path

from shipway import files
from shipway.errors import UsageError
from shipway.inspect.artifacts import inspect_files
from shipway.inspect.metadata import KINDS_BY_SUFFIX, SYMBOLS_SUFFIX
from shipway.manifest import FILE_NAME, PACKAGE_KINDS, FileRecord, Gate, Manifest, read_manifest
from shipway.pipeline.indexes import IndexLimits
from shipway.report import json, render
from shipway.rules.gate import Outcome, judge

REPORT, RECEIPT = "report.html", "receipt.json"


def kind_of(name: str) -> str:
    suffixes = {**KINDS_BY_SUFFIX, SYMBOLS_SUFFIX: "symbols", ".tar.gz": "sdist"}
    return next((kind for suffix, kind in suffixes.items() if name.endswith(suffix)), "signature")


def name_in_output(file_name: str) -> str:
    return f"symbols/{file_name}" if kind_of(file_name) == "symbols" else file_name


def earlier_manifest(folder: Path) -> Manifest | None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    try:
        return read_manifest(folder) if (folder / FILE_NAME).exists() else None
    except UsageError as error:
        raise UsageError(f"{error}\nRemove that file, or name another output folder") from None


def upload_state(folder: Path) -> str | None:
    """None if no file can have reached a destination, and otherwise "begun" or "complete" as the receipt says."""
    try:
        return "complete" if loads((folder / RECEIPT).read_bytes())["complete"] else "begun"
    except (OSError, ValueError, KeyError, TypeError):
        return None


def fill(folder: Path, manifest: Manifest, sources: Mapping[str, Path]) -> None:
    """Bring in the files that `sources` locates, and remove those of an earlier build. Other files are left alone."""
    earlier = earlier_manifest(folder)
    current = {record.name: record.sha256 for record in manifest.files}
    replaced = [record for record in (earlier.files if earlier else ()) if current.get(record.name) != record.sha256]
    if replaced and upload_state(folder) == "begun":
        raise UsageError(
            f"{folder} holds a release that is partly published, and only its very files can finish it. "
            f"Run `shipway publish` on it, or name another output folder, or remove {folder / RECEIPT}"
        )
    for record in replaced:
        for stale in (folder / record.name, *folder.glob(f"{record.name}.*.attestation"), folder / RECEIPT):
            stale.unlink(missing_ok=True)
    # Saved first, so that a later run knows these files as shipway's, however this one ends.
    manifest.save(folder)
    for name, source in sources.items():
        if not (folder / name).is_file() or files.sha256(folder / name) != current[name]:
            files.copy(source, folder / name)


def strangers(folder: Path, manifest: Manifest) -> list[str]:
    """Packages in the folder that are not of this build."""
    known = {record.name for record in manifest.files}
    return sorted(
        file.name for file in folder.iterdir() if kind_of(file.name) in PACKAGE_KINDS and file.name not in known
    )


def inspected(records: list[FileRecord]) -> list[FileRecord]:
    return [record for record in records if record.kind != "signature"]


def judge_folder(
    folder: Path,
    manifest: Manifest,
    *,
    whole: bool,
    sees_symbols: bool,
    strict: bool = False,
    indexes: Mapping[str, IndexLimits] | None = None,
) -> Outcome:
    artifacts = inspect_files([folder / record.name for record in inspected(manifest.files)])
    plan = manifest.expanded() if whole else None
    return judge(artifacts, manifest.pipeline, whole=plan, indexes=indexes, sees_symbols=sees_symbols, strict=strict)


def run_gate(
    folder: Path, manifest: Manifest, *, whole: bool, sees_symbols: bool = True, strict: bool = False
) -> Outcome:
    """Judge the folder's files, and record the result in its manifest."""
    outcome = judge_folder(folder, manifest, whole=whole, sees_symbols=sees_symbols, strict=strict)
    records, artifacts = inspected(manifest.files), [package.artifact for package in outcome.packages]
    document = json.document(outcome)
    for record, artifact in zip(records, artifacts, strict=True):
        rows = (row for row in document["binaries"] if row["artifact"] == artifact.name)
        record.verdicts = [{key: value for key, value in row.items() if key != "artifact"} for row in rows]
    python_packages = (a.metadata for a in artifacts if a.metadata and a.kind in ("wheel", "sdist"))
    manifest.version = next((metadata.version for metadata in python_packages), manifest.pipeline.project.version)
    manifest.gate = Gate(ok=outcome.exit_status in (0, 3), summary=document["summary"], findings=document["findings"])
    manifest.save(folder)
    files.write_text(folder / REPORT, render(outcome, "html"))
    return outcome
