"""What the public NuGet gallery refuses in a package or a symbol package, beyond what any feed does."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from shipway.inspect.facts import Artifact, Metadata
from shipway.inspect.metadata import LARGEST_KEPT, MCP_FILE, declared_path, nuspec_metadata
from shipway.pipeline.versions import normalize_nuget
from shipway.rules import gallery_nuspec
from shipway.rules.system_libraries import table

# The gallery adds its signature, and a signed package cannot be Zip64.
_MOST_MEMBERS = 65534
_SUFFIXES = {"license": (".txt", ".md", ""), "icon": (".png", ".jpg", ".jpeg"), "readme": (".md",)}
_IMAGES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")
_CONTROL_CHARACTER = re.compile(rb"[\0-\x08\x0b\x0e-\x1f]")
_IN_SYMBOL_PACKAGES = (".pdb", ".nuspec", ".xml", ".psmdcp", ".rels", ".p7s", "")
_LICENCE_ID = r"(?<![^\s()])(?!(?:AND|OR|WITH)\b)[^\s()]+"
_LONGEST_LICENCE = 500
_LONGEST_MCP_FILE = 20_000


def refusals(artifact: Artifact, metadata: Metadata, others: Iterable[Artifact]) -> Iterator[tuple[str, str]]:
    """Yield each reason that the gallery would refuse a file, as a key of index_ready.FIXES and a cause.

    A symbol package is compared with its package, if that is among the `others`.
    """
    nuspec = nuspec_metadata(metadata.source)
    types = [element.get("name", "").lower() for element in nuspec.iter("packageType")]
    causes = list(gallery_nuspec.faults(nuspec))
    if (types == ["symbolspackage"]) != (artifact.kind == "nuget-symbols"):
        causes.append("a .snupkg, and nothing else, has SymbolsPackage as its only package type")
    if artifact.kind == "nuget":
        causes += [*_licence_faults(nuspec), *_declared_file_faults(nuspec, metadata), *_mcp_faults(types, metadata)]
    elif nuspec.findtext("authors", "").strip() or nuspec.findtext("owners"):
        causes.append("a symbol package may have no <authors> or <owners>")
    yield from (("metadata", cause) for cause in causes)
    yield from (("contents", cause) for cause in _member_faults(artifact))
    if artifact.kind == "nuget-symbols":
        owner = next((other for other in others if other.kind == "nuget" and _is_same_release(other, metadata)), None)
        yield from (("symbols", cause) for cause in _symbol_faults(artifact, owner))


def _is_same_release(artifact: Artifact, metadata: Metadata) -> bool:
    names = [m and (m.name.lower(), normalize_nuget(m.version)) for m in (artifact.metadata, metadata)]
    return names[0] == names[1]


def _member_faults(artifact: Artifact) -> Iterator[str]:
    own = [path for path in artifact.members if path != ".signature.p7s"]
    if len(own) >= _MOST_MEMBERS:
        yield f"it has {len(own):,} members, and the gallery takes fewer than {_MOST_MEMBERS:,}"
    if len(nuspecs := [path for path in own if path.lower().endswith(".nuspec")]) > 1:
        yield f"it has more than one nuspec: {', '.join(nuspecs)}"
    for path in gallery_nuspec.repeated(re.sub("/+", "/", path) for path in own):
        yield f"it has {path} twice, if letter case and doubled slashes are ignored"
    if path := next((path for path in own if re.match(r"(?i)(lib|build|content|tools)/portable-[^/]*-.*/", path)), ""):
        yield f"the portable framework of {path} names a profile"


def _licence_faults(nuspec: Element) -> Iterator[str]:
    """Yield the faults in <license>, and in the <licenseUrl> that has to stand in for it for old clients."""
    url = nuspec.findtext("licenseUrl", "")
    points_to_a_file = re.fullmatch(r"https://[^/]+/deprecateLicenseUrl", url)
    if (licence := nuspec.find("license")) is None:
        if points_to_a_file:
            yield "its <licenseUrl> stands for a licence file, but it has no <license>"
        return
    kind = licence.get("type", "").lower()
    text = (licence.text or "").strip()
    if kind not in ("file", "expression") or licence.get("version", "1.0.0") != "1.0.0" or len(licence):
        yield 'its <license> has to be plain text of the type "expression" or "file", with no version but 1.0.0'
    elif len(licence.text or "") > _LONGEST_LICENCE:
        yield f"its <license> is longer than {_LONGEST_LICENCE} characters"
    elif kind == "expression":
        yield from _expression_faults(text)
    points_to_the_expression = re.fullmatch(rf"https://licenses\.[^/]+/{re.escape(text)}", unquote(url))
    if not (points_to_a_file if kind == "file" else points_to_the_expression and " " not in url):
        yield f'its <licenseUrl> is "{url}", and not the one that `dotnet pack` writes for its <license>'


def _expression_faults(text: str) -> Iterator[str]:
    for word in re.findall(_LICENCE_ID, text):
        if word not in table("licence_exceptions") and word.removesuffix("+") not in table("free_licences"):
            yield (
                f'"{word}" is not the current SPDX id of a licence that the OSI or the FSF approves. '
                "Correct its spelling, or use PackageLicenseFile"
            )
    # packaging has another edition of the SPDX list than NuGet, so it is given only the grammar to judge.
    form = re.sub(_LICENCE_ID, lambda word: "LLVM-exception" if word[0] in table("licence_exceptions") else "MIT", text)
    try:
        canonicalize_license_expression(form)
    except InvalidLicenseExpression:
        yield f'"{text}" is not an SPDX licence expression'


def _declared_file_faults(nuspec: Element, metadata: Metadata) -> Iterator[str]:
    """Yield a cause if the licence file, the icon or the readme is absent, too large, or of the wrong format."""
    for element in nuspec:
        if (path := declared_path(element)) is None:
            continue
        subject = f'its {element.tag} "{path}"'
        content = metadata.files.get(path)
        if content is None or len(element):
            yield f"{subject} is not in it under exactly that name"
        elif posixpath.splitext(path)[1].lower() not in _SUFFIXES[element.tag]:
            yield f"{subject} has to end in {' or '.join(filter(None, _SUFFIXES[element.tag]))}"
        elif len(content) > LARGEST_KEPT:
            yield f"{subject} is larger than 1 MiB"
        elif element.tag == "icon" and not content.startswith(_IMAGES):
            yield f"{subject} is neither a PNG nor a JPEG image"
        elif element.tag != "icon" and _CONTROL_CHARACTER.search(content):
            yield f"{subject} is not plain text in UTF-8"
        elif element.tag == "readme" and not content:
            yield f"{subject} is empty"


def _mcp_faults(types: list[str], metadata: Metadata) -> Iterator[str]:
    if "mcpserver" not in types:
        return
    if "dotnettool" not in types:
        yield "the package type McpServer needs DotnetTool beside it"
    text = metadata.files.get(MCP_FILE, b"{}")
    try:
        is_valid = len(text) <= _LONGEST_MCP_FILE and isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        is_valid = False
    if not is_valid:
        yield f"{MCP_FILE} has to be a JSON object of at most {_LONGEST_MCP_FILE:,} bytes"


def _symbol_faults(artifact: Artifact, owner: Artifact | None) -> Iterator[str]:
    for path in artifact.members:
        if posixpath.splitext(path)[1] not in _IN_SYMBOL_PACKAGES:
            yield f"a symbol package may not hold {path}"
    if not (pdbs := [path for path in artifact.members if path.endswith(".pdb")]):
        yield "it holds no PDB"
    ids = {file.path: file.build_id or "" for file in artifact.symbol_files}
    assemblies = {(b.path.rpartition(".")[0].lower(), b.symbols.build_id) for b in owner.binaries} if owner else set()
    for path in pdbs:
        # A portable PDB has no age, so its id ends in this placeholder.
        if not ids.get(path, "").endswith("ffffffff"):
            yield f"{path} is not a portable PDB"
        elif owner and (path.removesuffix(".pdb").lower(), ids[path]) not in assemblies:
            yield f"{owner.name} has no assembly of the same build in the place of {path}"
