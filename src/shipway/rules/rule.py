"""What a rule is, what it sees, and what it reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from shipway.inspect.facts import Artifact, Binary
from shipway.inspect.loaders import Loader
from shipway.pipeline.versions import restored_nuget_version
from shipway.rules.targets import Target, target_of
from shipway.secrets import hide_in_addresses

if TYPE_CHECKING:
    from shipway.pipeline.indexes import IndexLimits
    from shipway.pipeline.model.builds import Variant
    from shipway.pipeline.planning import Plan
    from shipway.pipeline.release import Release
    from shipway.rules.change import Comparison
    from shipway.rules.trial_results import TrialResult

Severity = Literal["error", "warning", "note"]
FOR_NUGET = ", in a NuGet package"
"""What ends the name of a case whose advice takes the place of the advice for a wheel."""


@dataclass(frozen=True)
class Finding:
    severity: Severity
    artifact: str
    path: str | None
    message: str
    """The sentence that states the cause. Findings with the same message and fix are reported together."""
    fix: str
    detail: str | None = None
    """The part of the explanation that is particular to this file."""
    symbol: str | None = None
    variant: str | None = None
    platform: str | None = None
    unknown: bool = False
    """Whether shipway could not tell if there is a fault. `--strict` makes such a finding an error."""
    blocks_publishing: bool = False
    """Whether the finding has to be waived before an upload, although it is not an error."""
    rule: str = ""
    waived: str | None = None
    """The reason that a waiver gives. A waived finding is a note."""
    may_be_meant: bool = False
    """Whether only the project can tell if this is a fault. `--strict` makes such a finding an error."""

    command: str | None = None
    """A command that reproduces the fault."""
    merges: bool = False
    """Whether to merge this with the package's other findings of the same message, after waivers are applied."""
    parts: tuple[Finding, ...] = field(default=(), repr=False)
    """The findings that were merged into this one."""
    cause: str | None = None
    """What the findings to merge have in common, if that is not their message."""
    version: str | None = None
    """The version that differs from the one before it, if that is what the finding says."""

    @property
    def full_fix(self) -> str:
        return f"{self.fix}. To reproduce it: {self.command}" if self.command else self.fix

    @property
    def full_message(self) -> str:
        return f"{self.message} {self.detail}" if self.detail else self.message


@dataclass(frozen=True)
class Package:
    """An inspected file, with the loader that resolves its libraries and the pipeline variant that it belongs to."""

    artifact: Artifact
    loader: Loader = field(compare=False, repr=False)
    variant: str | None = None
    settings: Variant | None = None
    parts: tuple[Package, ...] = ()
    """For a merged wheel, the wheel as each variant built it: with that variant's settings and binaries alone."""

    @property
    def builds(self) -> tuple[Package, ...]:
        return self.parts or (self,)

    def build_of(self, binary: Binary) -> Package:
        return next((part for part in self.parts if any(own is binary for own in part.artifact.binaries)), self)

    def target(self, binary: Binary | None = None) -> Target | None:
        """Return the system and processors promised by the wheel's tags, or by the binary's NuGet runtime id."""
        return target_of(self.artifact, binary.path if binary else None)

    def platform(self, binary: Binary | None = None) -> str | None:
        """Return the pipeline's name for the platform of the package, or of one binary in it.

        A binary's own system and processor decide where the package names no platform, or several processors.
        """
        target = self.target(binary)
        if binary and (target is None or len(target.arches) > 1) and binary.os:
            target = Target("", binary.os, (binary.arch,))
        return target.platform if target else None

    def advice(self, fixes: Mapping[str, str], case: str) -> str:
        """Return a rule's advice for a case, in the words for this kind of package."""
        return fixes.get(case + FOR_NUGET, fixes[case]) if self.artifact.kind in ("nuget", "libraries") else fixes[case]

    def finding(
        self,
        severity: Severity,
        place: Binary | str | None,
        message: str,
        fix: str,
        detail: str | None = None,
        **further: Any,
    ) -> Finding:
        """Create a finding about this package, or about a binary or path in it. `further` sets other fields."""
        binary = place if isinstance(place, Binary) else None
        path = place.path if isinstance(place, Binary) else place
        further = {"variant": self.variant, "platform": self.platform(binary), "path": path} | further
        # A package can quote a URL that has a password in it.
        message = hide_in_addresses(message)
        detail = detail and hide_in_addresses(detail)
        return Finding(severity, self.artifact.name, message=message, fix=fix, detail=detail, **further)


class Context(NamedTuple):
    """The input of every rule: the packages that are checked together, and what is known of their release."""

    packages: tuple[Package, ...]
    release: Release | None = None
    plan: Plan | None = None
    """The release's plan, which is set only if the packages are meant to be the whole release."""
    indexes: Mapping[str, IndexLimits] = {}
    """The limits of the package index that each kind of artifact is published to."""
    sees_symbols: bool = False
    """Whether the symbol files are among the artifacts, so that an absent one counts as lost."""
    comparison: Comparison | None = None
    trials: tuple[TrialResult, ...] = ()

    def binaries(self) -> Iterator[tuple[Package, Binary]]:
        return ((package, binary) for package in self.packages for binary in package.artifact.binaries)

    def dependencies_of(self, package: Package) -> list[Package]:
        """Return the checked NuGet packages that `package` directly depends on, in the versions NuGet would restore."""
        found = []
        for name, allowed in package.artifact.metadata.dependencies if package.artifact.metadata else ():
            versions = {
                metadata.version: other
                for other in self.packages
                if other.artifact.kind == "nuget" == package.artifact.kind
                and (metadata := other.artifact.metadata)
                and metadata.name.lower() == name.lower()
            }
            if version := restored_nuget_version(allowed, list(versions)):
                found.append(versions[version])
        return found

    @property
    def debug_build(self) -> bool:
        return self.release is not None and not self.release.configuration.optimized

    @property
    def optimization_severity(self) -> Severity:
        """Return the severity of unoptimized code: a note in a Debug pipeline, and otherwise an error.

        A Debug pipeline asks for unoptimized code, and its packages are never published.
        """
        return "note" if self.debug_build else "error"


class Rule(NamedTuple):
    """One check of the gate, with the text that explains it to users."""

    summary: str
    """The words that complete the sentence "Fails when ..."."""
    why: str
    fixes: dict[str, str]
    """The advice that findings quote, keyed by toolchain or by case."""
    check: Callable[[Context], Iterable[Finding]]
