"""What a rule is, what it sees, and what it reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from shipway.inspect.facts import Artifact, Binary
from shipway.inspect.loaders import Loader
from shipway.pipeline.indexes import IndexLimits
from shipway.pipeline.versions import restored_nuget_version
from shipway.rules.change import Comparison
from shipway.rules.targets import Target, target_of
from shipway.rules.trial_results import Trial
from shipway.secrets import hide_in_addresses

if TYPE_CHECKING:
    from shipway.pipeline.loading import Release
    from shipway.pipeline.model.builds import Variant
    from shipway.pipeline.planning import Plan

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    artifact: str
    path: str | None
    message: str
    """The cause. Findings with the same message and fix are reported together."""
    fix: str
    detail: str | None = None
    """What is particular to this file."""
    symbol: str | None = None
    variant: str | None = None
    platform: str | None = None
    unknown: bool = False
    """shipway could not tell. `--strict` makes that an error."""
    blocks_publishing: bool = False
    """It is no error, but has to be waived before an upload."""
    rule: str = ""
    waived: str | None = None
    """The reason that a waiver gives. A waived finding is a note."""
    may_be_meant: bool = False
    """Only the project can tell whether this is a fault. `--strict` makes it an error."""

    command: str | None = None
    """A command that reproduces it."""
    merges: bool = False
    """Whether it is merged with the package's other findings that have its message, once waivers are applied."""
    parts: tuple[Finding, ...] = field(default=(), repr=False)
    """The findings that were merged into this one."""

    @property
    def full_fix(self) -> str:
        return f"{self.fix}. To reproduce it: {self.command}" if self.command else self.fix

    @property
    def full_message(self) -> str:
        return f"{self.message} {self.detail}" if self.detail else self.message


@dataclass(frozen=True)
class Package:
    """An artifact, and its place in the pipeline."""

    artifact: Artifact
    loader: Loader = field(compare=False, repr=False)
    variant: str | None = None
    settings: Variant | None = None

    def target(self, binary: Binary | None = None) -> Target | None:
        return target_of(self.artifact, binary.path if binary else None)

    def platform(self, binary: Binary | None = None) -> str | None:
        target = self.target(binary)
        if binary and (target is None or len(target.arches) > 1) and binary.os:
            target = Target("", binary.os, (binary.arch,))
        return target.platform if target else None

    def finding(
        self,
        severity: Severity,
        binary: Binary | None,
        message: str,
        fix: str,
        detail: str | None = None,
        *,
        symbol: str | None = None,
        unknown: bool = False,
        blocks_publishing: bool = False,
    ) -> Finding:
        path, platform = binary.path if binary else None, self.platform(binary)
        # A package can quote an address that has a password in it.
        name, message, detail = self.artifact.name, hide_in_addresses(message), detail and hide_in_addresses(detail)
        return Finding(
            severity, name, path, message, fix, detail, symbol, self.variant, platform, unknown, blocks_publishing
        )


@dataclass(frozen=True)
class Context:
    """Everything that is checked together."""

    packages: tuple[Package, ...]
    release: Release | None = None
    plan: Plan | None = None
    """Set only where the packages are meant to be a whole release."""
    indexes: Mapping[str, IndexLimits] = field(default_factory=dict)
    """What the destination of each kind of artifact accepts."""
    sees_symbols: bool = False
    """The symbol files are among the artifacts, so one that is absent is lost."""
    comparison: Comparison | None = None
    trials: tuple[Trial, ...] = ()

    def binaries(self) -> Iterator[tuple[Package, Binary]]:
        return ((package, binary) for package in self.packages for binary in package.artifact.binaries)

    def dependencies_of(self, package: Package) -> list[Package]:
        """The NuGet packages here that it depends on directly, in the versions that NuGet would restore."""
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
        """Unoptimized code is what a Debug pipeline asks for. It is never published."""
        return "note" if self.debug_build else "error"


class Rule(NamedTuple):
    summary: str
    """Completes "Fails when ..."."""
    why: str
    fixes: dict[str, str]
    """By toolchain or by case. Findings quote these."""
    check: Callable[[Context], Iterable[Finding]]
