"""Turn the current findings into waivers that match no new finding. A loss is accepted for its version alone."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import ValidationError

from shipway.pipeline.model.checks import Waiver
from shipway.pipeline.versions import release_of
from shipway.rules.rule import Finding
from shipway.rules.waivers import covers

# These parts of a name differ between releases, or between the wheels for two Pythons. Each is paired with its glob.
_CHANGING = (
    (r"^([^/-]+)-[^/]+(\.(data|dist-info)/)", r"\1-*\2"),
    (r"-[0-9a-f]{8,32}(?=[.-]|$)", "-*"),
    (r"\.(cpython-\d|cp\d|pypy\d|abi3)[^/]*?(\.so|\.pyd)$", r".*\2"),
    (r"\.so(\.\d+)+$", ".so.*"),
    (r"([.-])\d+([._]\d+)*(\.(dylib|so|so\.\*|dll))$", r"\1*\3"),
    (r"(?<=[/v_-])\d+(\.\d+)+(?=/)", "*"),
    (r"\*([.-]?\*)+", "*"),
)


def waivers_for(findings: Iterable[Finding]) -> Iterator[dict[str, Any]]:
    """Yield a waiver for each error and warning that can be waived, as a mapping to write to a waivers file."""
    made: list[Waiver] = []
    for finding in (part for whole in findings for part in whole.parts or [whole]):
        # A finding without an artifact is about a waiver.
        if finding.severity == "note" or not finding.artifact:
            continue
        settings = _selectors(finding) | {"reason": f"Known when this file was written: {finding.message}"}
        try:
            waiver = Waiver.model_validate(settings)
        except ValidationError:
            continue
        if covers(waiver, finding) and not any(covers(w, finding) and w.version == waiver.version for w in made):
            made.append(waiver)
            yield settings


def _selectors(finding: Finding) -> dict[str, Any]:
    """Return the settings, such as rule, platform and path, that make a waiver match this finding."""
    selectors = {
        "rule": finding.rule,
        "platform": finding.platform,
        "variant": finding.variant,
        "version": finding.version and release_of(finding.version),
        "path": finding.path and _version_independent_glob(finding.path),
        "symbol": finding.symbol and _version_independent_glob(finding.symbol),
    }
    # A waiver with neither a path nor a symbol would also match the rule's future findings.
    if not (finding.path or finding.symbol):
        selectors["message"] = re.sub(r"\d[\w.]*", "*", _escape_glob(finding.message))
    return {key: value for key, value in selectors.items() if value}


def _escape_glob(text: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", text)


def _version_independent_glob(name: str) -> str:
    """Return a glob for a path or symbol, with wildcards in place of its versions, hashes and Python tags."""
    pattern = _escape_glob(name)
    for changing, replacement in _CHANGING:
        pattern = re.sub(changing, replacement, pattern)
    return pattern
