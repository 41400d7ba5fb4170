"""The gate, which runs every rule on the inspected files and applies the waivers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name

from shipway.inspect.facts import Artifact, Binary, DeviceCode, ManagedCode, NativeCode
from shipway.inspect.loaders import Loader
from shipway.pipeline import nuget_ids
from shipway.pipeline.indexes import IndexLimits, index_limits
from shipway.pipeline.kinds import IN_WHEEL_FORMAT, kind_named
from shipway.pipeline.rule_ids import PIPELINE_RULE_IDS, RULE_IDS
from shipway.pipeline.wheel_variants import label_of
from shipway.rules import all_rules
from shipway.rules.merging import merged
from shipway.rules.rule import Context, Finding, Package, Severity

if TYPE_CHECKING:
    from shipway.pipeline.model.checks import Waiver
    from shipway.pipeline.planning import Plan
    from shipway.pipeline.release import Release
    from shipway.rules.change import Comparison
    from shipway.rules.trial_results import TrialResult

_OF_TRIALS = ("trial", "speed")
_SEVERITIES = ("error", "warning", "note")


class VerdictRow(NamedTuple):
    """The verdict on one kind of code (native, managed or device) in one binary, as a row of a report."""

    package: Package
    binary: Binary
    code: str
    facts: NativeCode | ManagedCode | DeviceCode


@dataclass(frozen=True)
class Outcome:
    packages: tuple[Package, ...]
    findings: tuple[Finding, ...]
    comparison: Comparison | None = None
    trials: tuple[TrialResult, ...] = ()
    only_trials: bool = False
    """Whether the packages were only run in trials, and their code was not read."""

    @property
    def inspected_anything(self) -> bool:
        """Return whether any package that holds code was checked or, in a run of trials only, whether any trial ran."""
        if self.only_trials:
            from shipway.rules.trial_results import Status

            return any(trial.status != Status.NOT_RUN for trial in self.trials)
        return any(kind_named(package.artifact.kind).holds_code for package in self.packages)

    @property
    def exit_status(self) -> int:
        """Return 0 for a pass, 1 for errors, 2 if a file could not be read, or 3 if there was nothing to check."""
        failed = {finding.rule for finding in self.findings if finding.severity == "error"}
        if failed:
            return 2 if "readable" in failed else 1
        return 0 if self.inspected_anything else 3

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    def rows(self) -> Iterator[VerdictRow]:
        """Yield a row for each kind of code (native, managed or device) in each binary of each package."""
        for package in self.packages:
            for binary in package.artifact.binaries:
                for code, facts in (("native", binary.native), ("managed", binary.managed), ("device", binary.device)):
                    if facts:
                        yield VerdictRow(package, binary, code, facts)

    def counts(self) -> dict[str, int]:
        verdicts = Counter("facades" if _is_marked_facade(row) else row.facts.verdict for row in self.rows())
        severities = Counter("waived" if finding.waived else f"{finding.severity}s" for finding in self.findings)
        return {
            **{verdict: verdicts[verdict] for verdict in ("optimized", "unoptimized", "mixed", "unknown", "facades")},
            **{name: severities[name] for name in ("errors", "warnings", "notes", "waived")},
        }


def _is_marked_facade(row: VerdictRow) -> bool:
    return isinstance(row.facts, ManagedCode) and row.facts.verdict == "unoptimized" and not row.facts.runs_code


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    release: Release | None = None
    whole: Plan | None = None
    """The plan of which the packages are meant to be the complete result."""
    indexes: Mapping[str, IndexLimits] | None = None
    """The destinations' limits. The default is those that the pipeline states."""
    sees_symbols: bool = False
    waivers: Sequence[Waiver] = ()
    strict: bool = False
    today: date = field(default_factory=date.today)
    previous: Sequence[Artifact] | Comparison | None = None
    """The previous release, or what an earlier comparison with it found."""
    partial: bool = False
    """Whether the packages are only a part of their release, so that an absent one is no loss."""
    published: Collection[str] = ()
    """The names of the files that an earlier run has published."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """The version of each tried file that is not read, by its name."""


def judge(artifacts: Sequence[Artifact], options: GateOptions) -> Outcome:
    release = options.release
    indexes = index_limits(release) if release and options.indexes is None else options.indexes or {}
    sees_symbols = options.sees_symbols or any(artifact.kind == "symbols" for artifact in artifacts)
    packages = tuple(with_variant(artifact, release) for artifact in artifacts)
    comparison = _comparison(packages, options)
    context = Context(packages, release, options.whole, indexes, sees_symbols, comparison)
    checked = [rule for rule in RULE_IDS if rule not in _OF_TRIALS and (comparison or rule != "regression")]
    findings = _run_rules(context, RULE_IDS, checked, options)
    if options.published:
        findings = most_severe_first(list(_downgrade_published(findings, options.published)))
    return Outcome(packages, findings, comparison)


def _downgrade_published(findings: Sequence[Finding], published: Collection[str]) -> Iterator[Finding]:
    """Yield the findings, with the errors in files that are already published turned into warnings.

    Stopping the packages that are being added would not take the published ones back. Version mismatches stay errors. A
    published file's findings about symbols or index limits are dropped.
    """
    from shipway.rules.release_complete import FIXES

    for finding in findings:
        if finding.artifact not in published or finding.fix == FIXES["versions"]:
            yield finding
        # The symbol archives of a published file are not available, and its destination has already accepted it.
        elif finding.rule not in ("symbols", "index-ready"):
            severity: Severity = "warning" if finding.severity == "error" else finding.severity
            yield replace(finding, severity=severity, blocks_publishing=False)


def judge_trials(
    artifacts: Sequence[Artifact],
    trials: Sequence[TrialResult],
    release: Release | None = None,
    waivers: Sequence[Waiver] = (),
    strict: bool = False,
    versions: Mapping[str, str] = {},
) -> Outcome:
    """Turn the results of trials into an outcome, with the waivers applied. Unreadable files are reported too."""
    context = Context(tuple(with_variant(artifact, release) for artifact in artifacts), release, trials=tuple(trials))
    # Each machine runs only some trials, so a waiver that matches nothing here may still be needed.
    findings = _run_rules(
        context, ("readable", *_OF_TRIALS), (), GateOptions(waivers=waivers, strict=strict, versions=versions)
    )
    return Outcome(context.packages, findings, trials=context.trials, only_trials=True)


def _run_rules(
    context: Context, rule_ids: Sequence[str], checked: Collection[str], options: GateOptions
) -> tuple[Finding, ...]:
    """Run the rules in `rule_ids`, apply the waivers, and return the merged findings, most severe first.

    A waiver that matches nothing is reported only if its rule is in `checked`, the rules that were fully checked.
    """
    # The rules that have nothing to judge are not imported.
    idle = {*(() if context.release or context.plan or context.indexes else PIPELINE_RULE_IDS)}
    idle |= set() if context.trials else set(_OF_TRIALS)
    findings = [
        replace(
            finding,
            rule=finding.rule or rule_id,
            severity="error" if options.strict and _is_uncertain(finding) else finding.severity,
        )
        for rule_id, rule in all_rules(rule_id for rule_id in rule_ids if rule_id not in idle).items()
        for finding in rule.check(context)
    ]
    stated = (*(context.release.settings.waivers if context.release else ()), *options.waivers)
    if waivers := [waiver for waiver in stated if waiver.rule in rule_ids]:
        from shipway.rules.waivers import apply_waivers

        own = {p.artifact.name: p.artifact.metadata.version for p in context.packages if p.artifact.metadata}
        findings = apply_waivers(findings, waivers, options.today, checked, context.packages, own or options.versions)
    return most_severe_first(list(merged(findings)))


def _is_uncertain(finding: Finding) -> bool:
    """Return whether a finding may or may not be a real fault, in which case `--strict` makes it an error."""
    return finding.unknown or finding.may_be_meant


def _comparison(packages: Sequence[Package], options: GateOptions) -> Comparison | None:
    if not options.previous:
        return None
    if not isinstance(options.previous, Iterable):
        return options.previous
    from shipway.rules.comparison import compare

    earlier = [with_variant(artifact, options.release) for artifact in options.previous]
    return compare(earlier, packages, options.partial)


def most_severe_first(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity)))


def with_variant(artifact: Artifact, release: Release | None) -> Package:
    """Wrap an artifact in a Package, with the pipeline variant that its name belongs to, if any.

    Variants that share a name are told apart by local version, platform and ABI.
    """
    package = Package(artifact, Loader(artifact))
    if not (release and artifact.metadata and artifact.kind in (*IN_WHEEL_FORMAT, "nuget")):
        return package
    name = artifact.metadata.name
    variants = release.settings.variants
    if artifact.kind == "nuget":
        named = list(filter(None, [nuget_ids.variant_of(release, name)]))
    elif artifact.kind == "libraries":
        named = [v for v in variants if canonicalize_name(name) == canonicalize_name(release.nuget_id(v) or "")]
    else:
        labels = f".{artifact.metadata.version.partition('+')[2]}."
        named = [v for v in variants if canonicalize_name(name) == canonicalize_name(release.distribution_name(v))]
        merged_variants = release.settings.merged_variants
        named = [v for v in named if v not in merged_variants and variants[v].label == label_of(artifact.file.name)]
        labelled = [variant for variant in named if f".{variants[variant].local}.".lower() in labels.lower()]
        named = labelled or [variant for variant in named if variants[variant].local is None]
    if len(named) > 1:
        from shipway.pipeline.variants import platforms_of

        named = [variant for variant in named if package.platform() in platforms_of(release, variant)] or named
        abi = next((abi for abi in ("abi3", "none") if f"-{abi}-" in artifact.file.name), "cpython")
        named.sort(key=lambda variant: not release.abi_of(variant).endswith(abi))
    package = replace(package, variant=named[0], settings=variants[named[0]]) if named else package
    if package.settings and package.settings.merge and artifact.kind == "wheel":
        from shipway.rules.merged_wheels import with_parts

        return with_parts(package, release)
    return package
