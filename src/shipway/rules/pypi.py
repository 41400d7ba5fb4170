"""What PyPI refuses in a file, beyond what any index does."""

import re
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from shipway.inspect.facts import Artifact, Metadata

_PLATFORM = re.compile(
    r"any|win(32|_amd64|_arm64|_ia64)|linux_armv[67]l|(many|musl)linux(1|2010|2014|_\d+_\d+)_\w+"
    r"|macosx_(10_\d+|(1[1-9]|[2-9]\d)_0)_\w+|(ios|android|pyodide|pyemscripten)_\w+"
)
_LONGEST_SUMMARY = 512
_LONGEST_LABEL = 32
_RATIO = 50
_RATIO_APPLIES_FROM = 64 << 20


def refusals(artifact: Artifact, metadata: Metadata) -> Iterator[tuple[str, str]]:
    """Yield each reason that PyPI would refuse a file, as a key of index_ready.FIXES and a cause.

    The caller has to make sure that the version in `metadata` is valid.
    """
    version = Version(metadata.version)
    if version.local:
        yield "version", f"PyPI takes no local version such as {version}"
    for tag in metadata.tags:
        if not _PLATFORM.fullmatch(tag):
            yield "tag", f"PyPI does not take the tag {tag}"
    if artifact.kind == "wheel" and artifact.unpacked_size > max(_RATIO_APPLIES_FROM, artifact.size * _RATIO):
        yield "size", f"it unpacks to more than {_RATIO} times its size"
    stem = f"{canonicalize_name(metadata.name).replace('-', '_')}-{version}"
    if not artifact.file.name.startswith((f"{stem}-", f"{stem}.tar.gz")):
        yield "metadata", f"its name is not normalized: it has to begin with {stem}. A later build backend does that"
    for cause in (*_field_faults(metadata), *_classifier_faults(metadata), *_licence_faults(artifact, metadata)):
        yield "metadata", cause


def _field_faults(metadata: Metadata) -> Iterator[str]:
    """Yield a cause for each URL requirement, overlong summary and overlong URL label, all of which PyPI refuses."""
    for requirement in filter(_is_url, metadata.requires):
        yield f'PyPI does not take the requirement "{requirement}"'
    for summary in metadata.core.get("summary", ()):
        if len(summary) > _LONGEST_SUMMARY:
            yield f"its summary has {len(summary)} characters, and PyPI takes {_LONGEST_SUMMARY}"
    for link in metadata.core.get("project-url", ()):
        if len(label := link.partition(",")[0].strip()) > _LONGEST_LABEL:
            yield f'the URL label "{label}" is longer than {_LONGEST_LABEL} characters'


def _is_url(requirement: str) -> bool:
    """Return whether a requirement names a direct URL. One that cannot be parsed counts as a URL too."""
    try:
        return Requirement(requirement).url is not None
    except InvalidRequirement:
        return True


def _classifier_faults(metadata: Metadata) -> Iterator[str]:
    """Yield a cause for each classifier that PyPI refuses because it is deprecated, private or unknown."""
    from trove_classifiers import classifiers, deprecated_classifiers

    for classifier in metadata.core.get("classifier", ()):
        if classifier in deprecated_classifiers:
            yield f'the classifier "{classifier}" is deprecated'
        elif classifier.startswith("Private ::"):
            yield f'the classifier "{classifier}" keeps it off PyPI'
        elif classifier not in classifiers:
            yield f'PyPI has no classifier "{classifier}" (if it is a new one, upgrade trove-classifiers)'


def _licence_faults(artifact: Artifact, metadata: Metadata) -> Iterator[str]:
    """Yield a cause if both License and License-Expression are set, and for each License-File that is absent."""
    if "license" in metadata.core and "license-expression" in metadata.core:
        yield "it has both License and License-Expression"
    # Before metadata 2.4 the field was setuptools' own, and the files lay elsewhere.
    if re.fullmatch(r"1\.\d|2\.[0-3]", "".join(metadata.core.get("metadata-version", ()))):
        return
    folder = r"[^/]+\.dist-info/licenses/" if artifact.kind == "wheel" else "[^/]+/"
    present = {member[found.end() :] for member in artifact.members if (found := re.match(folder, member))}
    for name in metadata.core.get("license-file", ()):
        if name not in present:
            yield f"it lacks {name}, which License-File names"
