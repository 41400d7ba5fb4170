"""The output folder: each final package once, its manifest, and the gate's verdict on them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shipway import files
from shipway.errors import UsageError
from shipway.host import cache
from shipway.host.processes import Log
from shipway.inspect.artifacts import inspect_files
from shipway.inspect.facts import Artifact
from shipway.pipeline.kinds import MANIFEST, RECEIPT, kind_by_suffix, kind_named
from shipway.pipeline.planning import Plan
from shipway.pipeline.release import Release
from shipway.pipeline.versions import without_label
from shipway.publish.receipt import Receipt, State, read_receipt
from shipway.release.cell_result import Built
from shipway.release.manifest import ELSEWHERE, PUBLISHED, CellRecord, FileRecord, Gate, Manifest, read_manifest
from shipway.release.reporting import write_report
from shipway.report import json
from shipway.rules.gate import GateOptions, Outcome, judge
from shipway.wording import some


@dataclass(frozen=True)
class Packages:
    """An output folder as far as a release has got. Each stage takes one of these, and returns one."""

    folder: Path
    manifest: Manifest
    gate: Outcome | None = None
    """The gate's findings, or None if an earlier command ran the gate."""
    receipt: Receipt | None = None
    choices: Sequence[tuple[str, ...]] = ()
    """The rows of a rehearsal's table of which machine gets which wheel variant, with their heading."""

    @property
    def passed_the_gate(self) -> bool:
        return bool(self.manifest.gate and self.manifest.gate.ok)

    @property
    def stale_cells(self) -> list[str]:
        """Return the cells that have to be built anew before an upload. One that has begun needs its very files."""
        uploads = (
            file for file in self.manifest.files if kind_named(file.kind).ecosystem and file.builder != PUBLISHED
        )
        has_begun = {file.sha256 for file in uploads} <= {row.sha256 for row in read_receipt(self.folder).files}
        return [] if has_begun else [record.id for record in self.manifest.cells if record.is_stale]

    def with_cells(self, changed: Mapping[str, CellRecord]) -> "Packages":
        manifest = self.manifest.model_copy(update={"cells": [changed.get(c.id, c) for c in self.manifest.cells]})
        manifest.save(self.folder)
        return replace(self, manifest=manifest)

    def judge(self, options: GateOptions, whole: bool = False, known: Outcome | None = None) -> Outcome:
        """Run the gate's rules on the files, and return the findings without saving them.

        With `whole`, the folder has to hold the complete release, as it has to if the manifest says that it does. The
        files are read unless their facts are `known` from an earlier judgement.
        """
        manifest = self.manifest
        paths = [self.folder / record.name for record in inspected(manifest.files)]
        plan = _plan_without_absent_libraries(manifest) if whole or manifest.complete else None
        # Settings that nobody has stated are no promise, so the gate then judges as `shipway check` does.
        release = None if manifest.pipeline.is_implied else manifest.pipeline
        options = replace(
            options,
            release=release,
            whole=plan if release else None,
            waivers=() if release else manifest.pipeline.settings.waivers,
            partial=plan is None,
            previous=options.previous or (manifest.gate.comparison if manifest.gate else None),
            published=manifest.published_files(),
        )
        return judge([package.artifact for package in known.packages] if known else inspect_files(paths), options)


def locked(folder: Path) -> AbstractContextManager[None]:
    """Return a context manager that keeps other runs out of an output folder.

    A command holds it from its first look at the folder to its last write. A read-only folder is not locked.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    if folder.exists() and not os.access(folder, os.W_OK):
        return nullcontext()
    return cache.holding(folder / "logs" / ".lock", f"another run in {folder}", Log())


def earlier_manifest(folder: Path) -> Manifest | None:
    try:
        return read_manifest(folder) if (folder / MANIFEST).exists() else None
    except UsageError as error:
        raise UsageError(f"{error}\nRemove that file, or name another output folder") from None


def fill(folder: Path, planned: Manifest, cells: list[Built]) -> Packages:
    """Record these cells in the output folder, copy their files in, and remove an earlier build's.

    Other files are left alone. Raise UsageError rather than replace a release that is partly published.
    """
    manifest = planned.model_copy(
        update={
            "cells": [built.record for built in cells],
            "files": [record for built in cells for record in built.files],
            "complete": all(built.record.status == "built" for built in cells),
            "gate": None,
        }
    )
    earlier = earlier_manifest(folder)
    current = {record.name: record.sha256 for record in manifest.files}
    replaced = [record for record in (earlier.files if earlier else ()) if current.get(record.name) != record.sha256]
    receipt = read_receipt(folder)
    # Files that wait to be listed can make way for another version, but not for other bytes under their names.
    overwritten = any(record.name in current for record in replaced)
    if (replaced and receipt.open_states - {State.NOT_VISIBLE}) or (overwritten and receipt.open_states):
        raise UsageError(
            f"{folder} holds a release that is partly published, and only its very files can finish it. "
            f"Run `shipway publish` on it, or name another output folder, or remove {folder / RECEIPT}"
        )
    _refuse_to_replace_foreign_files(folder, current, earlier)
    for record in replaced:
        for stale in (folder / record.name, *folder.glob(f"{record.name}.*.attestation")):
            stale.unlink(missing_ok=True)
    if replaced and receipt.files:
        (folder / RECEIPT).unlink()
    # The manifest is saved first, so that a later run knows these files as shipway's, however this one ends.
    manifest.save(folder)
    for name, source in (entry for built in cells for entry in built.paths.items()):
        if not (folder / name).is_file() or files.sha256(folder / name) != current[name]:
            files.copy(source, folder / name)
    return Packages(folder, manifest)


def _refuse_to_replace_foreign_files(folder: Path, hashes: Mapping[str, str], earlier: Manifest | None) -> None:
    """Raise UsageError if a new file would overwrite a different one that shipway did not put in the folder."""
    ours = {record.name for record in earlier.files} if earlier else set()
    in_the_way = (name for name in hashes if name not in ours and (folder / name).exists())
    if differing := [name for name in in_the_way if files.sha256(folder / name) != hashes[name]]:
        raise UsageError(
            f"{folder} holds {some(differing)}, which shipway did not put there and would have to replace. "
            "Move that away, or name another output folder. What was built is in the cache"
        )


def unrecorded_packages(folder: Path, manifest: Manifest) -> list[str]:
    known = {record.name for record in manifest.files}
    others = {file.name: kind_by_suffix(file.name) for file in folder.iterdir() if file.name not in known}
    return sorted(name for name, kind in others.items() if kind and kind.ecosystem)


def inspected(records: list[FileRecord]) -> list[FileRecord]:
    return [record for record in records if kind_named(record.kind).inspected]


def _plan_without_absent_libraries(manifest: Manifest) -> Plan:
    """Return the plan without the library cells that went only into published packages, or another tool's."""
    plan = manifest.expanded()
    spared = {c.id for c in manifest.cells if c.builder in (PUBLISHED, ELSEWHERE)} - {f.cell for f in manifest.files}
    return replace(plan, cells=tuple(cell for cell in plan.cells if cell.id not in spared))


def _has_the_releases_version(artifact: Artifact, release: Release) -> bool:
    """Return whether the release's version can be read from this package.

    That holds for a Python package or, in a release without any, for the main NuGet package.
    """
    if release.has_python:
        return kind_named(artifact.kind).ecosystem == "python"
    return (
        artifact.kind == "nuget" and artifact.metadata is not None and artifact.metadata.name == release.nuget_id(None)
    )


def run_gate(packages: Packages, options: GateOptions, whole: bool = False) -> Packages:
    folder = packages.folder
    manifest = packages.manifest
    outcome = packages.judge(options, whole, known=packages.gate)
    document = json.document(outcome)
    verdicts: dict[str, list[dict[str, Any]]] = {}
    for row in document["binaries"]:
        verdicts.setdefault(row.pop("artifact"), []).append(row)
    own = (package for package in outcome.packages if package.variant not in manifest.pipeline.projects)
    versions = (
        without_label(package.artifact.metadata.version, package.settings.local if package.settings else None)
        for package in own
        if package.artifact.metadata and _has_the_releases_version(package.artifact, manifest.pipeline)
    )
    judged = manifest.model_copy(
        update={
            "files": [f.model_copy(update={"verdicts": verdicts.get(Path(f.name).name, [])}) for f in manifest.files],
            "version": next(versions, manifest.pipeline.project.version),
            "gate": Gate(
                ok=outcome.exit_status in (0, 3),
                summary=document["summary"],
                findings=document["findings"],
                comparison=outcome.comparison,
            ),
        }
    )
    judged.save(folder)
    write_report(folder, judged, outcome)
    return Packages(folder, judged, outcome)
