"""What PyPI refuses in a file, beyond what any index does."""

import configparser
import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name
from packaging.version import Version

from shipway.inspect.facts import Artifact, Metadata
from shipway.rules import pypi_metadata

_LINUX = "x86_64|i686|aarch64|armv7l|ppc64le|s390x"
_PLATFORM = re.compile(
    r"any|win(32|_amd64|_arm64|_ia64)|linux_armv[67]l|manylinux(1|2010)_(x86_64|i686)"
    rf"|manylinux2014_({_LINUX}|ppc64)|(many|musl)linux_\d+_\d+_({_LINUX}|riscv64)|manylinux_\d+_\d+_ppc64"
    r"|macosx_(10_\d+|(1[1-5]|26)_0)_(x86_64|arm64|i386|intel|ppc(64)?|fat(3|64)?|universal2?)"
    r"|ios_\d+_\d+_(arm64|x86_64)_iphone(os|simulator)|android_\d+_(armeabi_v7a|arm64_v8a|x86|x86_64)"
    r"|pyemscripten_\d+_\d+_wasm32"
)
_RATIO = 50
_RATIO_APPLIES_FROM = 64 << 20
# PyPI stores a wheel's metadata in a file whose name is the wheel's with a suffix.
_LONGEST_WHEEL_NAME = 255 - len(".metadata")


def refusals(artifact: Artifact, metadata: Metadata) -> Iterator[tuple[str, str]]:
    """Yield each reason that PyPI would refuse a file, as a key of index_ready.FIXES and a cause.

    The caller has to make sure that the file's name and the version in `metadata` are valid.
    """
    version = Version(metadata.version)
    if version.local:
        yield "version", f"PyPI takes no local version such as {version}"
    for tag in metadata.tags:
        if not _PLATFORM.fullmatch(tag):
            yield "tag", f"PyPI does not take the tag {tag}"
    if artifact.kind == "wheel" and artifact.unpacked_size > max(_RATIO_APPLIES_FROM, artifact.size * _RATIO):
        yield "size", f"it unpacks to more than {_RATIO} times its size"
    name = canonicalize_name(metadata.name).replace("-", "_")
    start = f"{name}-" if artifact.kind == "wheel" else f"{name}-{version}.tar.gz"
    if not artifact.file.name.startswith(start):
        yield "metadata", f"its name is not normalized: it has to begin with {start}. A later build backend does that"
    if artifact.kind == "wheel":
        folder = "-".join(artifact.file.name.split("-")[:2]) + ".dist-info"
        yield from (("archive", cause) for cause in _wheel_faults(artifact, folder))
        yield from (("metadata", cause) for cause in _entry_point_faults(metadata))
        licences = f"{folder}/licenses/"
    else:
        tops = sorted({member.partition("/")[0] for member in artifact.members})
        if len(tops) > 1:
            yield "archive", f"an sdist has one top-level folder, and this has both {tops[0]} and {tops[1]}"
        licences = f"{tops[0]}/"
    for path in artifact.encrypted_code[:1]:
        yield "contents", f"{path} has the marks of PyArmor or SourceDefender, and PyPI takes no encrypted code"
    present = {member.removeprefix(licences) for member in artifact.members if member.startswith(licences)}
    yield from (("metadata", cause) for cause in pypi_metadata.faults(metadata.source, present))


def _wheel_faults(artifact: Artifact, folder: str) -> Iterator[str]:
    if len(artifact.file.name.encode()) > _LONGEST_WHEEL_NAME:
        yield f"its name is longer than {_LONGEST_WHEEL_NAME} bytes"
    if absent := [name for name in ("METADATA", "WHEEL", "RECORD") if f"{folder}/{name}" not in artifact.members]:
        yield f"PyPI looks for {folder}/{absent[0]}, spelled exactly as in the file's name"
    if artifact.record.damage or artifact.record.has_blank_lines:
        yield f"its RECORD cannot be read: {artifact.record.damage or 'PyPI fails on a blank line'}"


def _entry_point_faults(metadata: Metadata) -> Iterator[str]:
    parser = configparser.ConfigParser(delimiters="=")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string(metadata.files.get("entry_points.txt", b"").decode(), "entry_points.txt")
    except (UnicodeError, configparser.Error) as error:
        yield f"its entry points cannot be read ({' '.join(str(error).split())})"
        return
    for group in filter(parser.has_section, ("console_scripts", "gui_scripts")):
        for name in parser[group]:
            if not re.fullmatch(r"[\w.-]+", name):
                yield f'the script "{name}" may have only letters, digits, dots, dashes and underscores in its name'
