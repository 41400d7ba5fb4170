"""What the public NuGet gallery refuses, the nearest thing that it takes, and when its rules apply."""

import zipfile
from dataclasses import replace

import pytest

import shipway
from fakes import binary, nuget_facts
from shipway.inspect.artifacts import inspect_files
from shipway.inspect.facts import SymbolFile, Symbols
from shipway.pipeline.indexes import IndexLimits, index_limits
from shipway.rules import gallery
from shipway.rules.gate import GateOptions, judge
from support import archive, findings, pipeline

pytestmark = pytest.mark.quick
PNG = b"\x89PNG\r\n\x1a\n"
FOR_A_FILE = "<licenseUrl>https://links.example/deprecateLicenseUrl</licenseUrl>"
LICENCE_FILE = f'<license type="file">LICENSE</license>{FOR_A_FILE}'


def package(xml="", members=(), attributes="", suffix="nupkg", **elements):
    elements = {"id": "Demo", "version": "1.0.0", "authors": "a", "description": "d"} | elements
    text = "".join(f"<{name}>{value}</{name}>" for name, value in elements.items() if value is not None)
    nuspec = f'<package xmlns="urn:nuspec"><metadata {attributes}>{text}{xml}</metadata></package>'
    return lambda folder: archive(folder / f"Demo.1.0.0.{suffix}", {"Demo.nuspec": nuspec} | dict(members))


def licensed(text):
    url = f"https://licenses.example/{text.replace(' ', '%20')}"
    return package(f'<license type="expression">{text}</license>', licenseUrl=url)


def needing(*ranges, name="A"):
    return package(dependencies="".join(f'<dependency id="{name}" version="{allowed}"/>' for allowed in ranges))


def grouped(*frameworks):
    group = '<group targetFramework="{}"><dependency id="A" version="1.0"/></group>'
    return package(dependencies="".join(map(group.format, frameworks)))


def typed(*names, **options):
    return package(packageTypes="".join(f'<packageType name="{name}"/>' for name in names), **options)


def symbols(members=(), **options):
    return typed("SymbolsPackage", members=members, suffix="snupkg", **{"authors": None} | options)


REFUSED = [
    (package(id="Démo"), "only ASCII"),
    (package(version="1"), "the version 1."),
    (package(version="1.0.0-1"), "the version 1.0.0-1."),
    (package(version=f"1.0.0-{'a' * 59}"), "version has 65 characters"),
    (package(id="a" * 100, version=f"1.0.0-{'a' * 55}"), "id with the version has 161"),
    (package(description=None), "no <description>"),
    (package(description="a" * 4001), "<description> has 4,001"),
    (package(description="\U0001f600" * 2001), "<description> has 4,002"),
    *((package(**{name: "a" * 4001}), f"<{name}> has 4,001") for name in ("authors", "copyright", "summary", "tags")),
    (package(releaseNotes="a" * 35001), "takes 35,000"),
    (package(title="a" * 257), "takes 256"),
    (package(language="a" * 21), "takes 20"),
    (package(f'<repository type="{"a" * 101}" url="https://example.org"/>'), "repository type has 101"),
    (package(f'<repository type="git" url="https://example.org/{"a" * 4000}"/>'), "repository url has"),
    (package(projectUrl=f"https://example.org/{'a' * 4000}"), "<projectUrl> has 4,020"),
    (package(projectUrl="example.org"), '<projectUrl> "example.org"'),
    (package(projectUrl="https://a b/"), '<projectUrl> "https://a b/"'),
    (package(iconUrl="ftp://example.org/a.png"), '<iconUrl> "ftp:'),
    (package(licenseUrl="https://"), '<licenseUrl> "https://"'),
    (package("<authors>b</authors>"), "<authors> twice"),
    (package(listed="true"), "may not have <listed>"),
    (package(Tags="a"), "may not have <Tags>"),
    (package(serviceable="yes"), "not true or false"),
    (package(attributes='minClientVersion="99.0"'), "minClientVersion is 99.0"),
    (typed("a b"), "not a valid package type"),
    (typed("SymbolsPackage"), "SymbolsPackage as its only"),
    (typed("McpServer"), "needs DotnetTool"),
    (typed("McpServer", "DotnetTool", members={".mcp/server.json": "[]"}), "has to be a JSON object"),
    (needing("1.0.0+abc"), "dependency A 1.0.0+abc"),
    (needing("1.*"), "dependency A 1.*"),
    (needing("[1.0.0, 2.0.0-0)"), "dependency A [1.0.0, 2.0.0-0)"),
    (needing("[1.0"), "dependency A [1.0"),
    (needing(f"1.0.0-{'a' * 251}"), "dependency version has 257"),
    (needing("1.0", "2.0"), "has a twice"),
    (needing("1.0", name="a b"), '"a b" is not a valid package id'),
    (needing("1.0", name="a" * 129), "dependency id has 129"),
    (package(dependencies="".join(f'<dependency id="{n:0100}" version="1.0"/>' for n in range(330))), "takes 32,767"),
    (grouped("net45", ".NETFramework4.5"), 'two groups of dependencies for "net45"'),
    (grouped("netstandard2.x"), 'no target framework "netstandard2.x"'),
    (needing(""), "missing, floating or invalid"),
    (needing("[2.0,1.0]"), "dependency A [2.0,1.0]"),
    (package(description=" "), "no <description>"),
    (package(projectUrl="https://a:b/"), '<projectUrl> "https://a:b/"'),
    (grouped("java8"), 'no target framework "java8"'),
    (package(frameworkAssemblies='<frameworkAssembly assemblyName="A" targetFramework="net45, x"/>'), "no target"),
    (licensed("BUSL-1.1"), '"BUSL-1.1" is not the current'),
    (licensed("MIT OR CC-BY-NC-4.0"), '"CC-BY-NC-4.0" is not the current'),
    (licensed("GPL-2.0"), '"GPL-2.0" is not the current'),
    (licensed("mit"), '"mit" is not the current'),
    (licensed("LicenseRef-Mine"), '"LicenseRef-Mine" is not the current'),
    (licensed("MIT AND"), "not an SPDX licence expression"),
    (licensed("LLVM-exception"), "not an SPDX licence expression"),
    (licensed("UNLICENSED"), '"UNLICENSED" is not the current'),
    (licensed(" OR ".join(["MIT"] * 80)), "longer than 500"),
    (package('<license type="expression">MIT</license>'), "that `dotnet pack` writes"),
    (package('<license type="file">LICENSE</license>', {"LICENSE": "a"}), "that `dotnet pack` writes"),
    (package('<license type="url">a</license>'), "has to be plain text of the type"),
    (package('<license type="expression" version="2.0.0">MIT</license>'), "no version but 1.0.0"),
    (package(FOR_A_FILE), "it has no <license>"),
    (package(LICENCE_FILE, {"license": "a"}), "under exactly that name"),
    (package(LICENCE_FILE, {"LICENSE": "a".encode("utf-16")}), "not plain text"),
    (package(LICENCE_FILE.replace("LICENSE", "a.rtf"), {"a.rtf": "a"}), "has to end in .txt or .md"),
    (package(icon="a.png", members={"a.png": PNG.ljust((1 << 20) + 1)}), "larger than 1 MiB"),
    (package(icon="a.png", members={"a.png": "GIF89a"}), "neither a PNG nor a JPEG"),
    (package(icon="a.ico", members={"a.ico": PNG}), "has to end in .png"),
    (package(readme="a.txt", members={"a.txt": "a"}), "has to end in .md"),
    (package(readme="a.md", members={"a.md": ""}), "is empty"),
    (package(members={"content/b.nuspec": ""}), "more than one nuspec"),
    (package(members={"a.txt": "", "A.txt": ""}), "a.txt twice"),
    (package(members={"a/b": "", "a//b": ""}), "a/b twice"),
    (package(members={"a%5Cb": "", "a/B": ""}), "a/b twice"),
    (package(members={zipfile.ZipInfo("a", (2100, 1, 1, 0, 0, 0)): ""}), "dated in the future"),
    (package(members={"lib/portable-net40-client+win8/a.txt": ""}), "names a profile"),
    (package(suffix="snupkg", authors=None), "SymbolsPackage as its only"),
    (symbols(authors="a"), "no <authors>"),
    (symbols(), "holds no PDB"),
    (symbols({"lib/a.cs": ""}), "may not hold lib/a.cs"),
    (symbols({"lib/a.pdb": "text"}), "not a portable PDB"),
]
TAKEN = [
    package(),
    package(version="1.0.0-0.dev.3", description="é" * 4000, projectUrl="HTTP://example.org:81/a b", iconUrl=""),
    package(version="1.0.0-1+abc", requireLicenseAcceptance="False", attributes='minClientVersion="2.12"'),
    package(licenseUrl="https://example.org/licence"),
    licensed("(MIT OR Apache-2.0+) AND GPL-2.0-only WITH Classpath-exception-2.0"),
    licensed("WTFPL"),
    package(LICENCE_FILE, {"LICENSE": "é\f\t\r\n".encode("latin-1")}),
    package(icon="images\\a b.JPG", members={"images/a%20b.JPG": PNG.ljust(1 << 20)}),
    package(readme="/docs/a.md", members={"docs/a.md": "a"}),
    needing("[1.0.0-rc1, 2.0.0-0.a)"),
    grouped("", "net8.0-windows7.0", ".NETFramework4.6.2", ".NETStandard2.0", "native0.0", "Xamarin.iOS1.0", "UAP10.0"),
    typed("McpServer", "DotnetTool", members={".mcp/server.json": "{}"}),
]


def refusals(file, rules):
    settings = pipeline(file.parent, f"publish: {{nuget: {{source: own, gallery-rules: {rules}}}}}")
    return " ".join(finding.message for finding in findings(file, "index-ready", pipeline=settings))


@pytest.mark.parametrize(("make", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_only_the_gallery_refuses(tmp_path, make, cause):
    assert cause in refusals(file := make(tmp_path), "true")
    assert refusals(file, "false") == ""


@pytest.mark.parametrize("make", TAKEN, ids=range(len(TAKEN)))
def test_the_gallery_takes(tmp_path, make):
    assert refusals(make(tmp_path), "true") == ""


def test_two_backslashes_in_a_name(tmp_path):
    file = package(members={"a__b": ""})(tmp_path)
    file.write_bytes(file.read_bytes().replace(b"a__b", b"a\\\\b"))
    assert "two backslashes" in refusals(file, "true")


@pytest.mark.parametrize(("count", "refused"), [(65533, False), (65534, True)])
def test_the_number_of_members(tmp_path, count, refused):
    (facts,) = inspect_files([package()(tmp_path)])
    facts = replace(facts, members=(*map(str, range(count)), ".signature.p7s"))
    assert bool(list(gallery.refusals(facts, facts.metadata, []))) == refused


@pytest.mark.parametrize(
    ("path", "build", "refused"), [("lib/a.dll", "1", False), ("lib/a.dll", "2", True), ("lib/b.dll", "1", True)]
)
def test_each_pdb_needs_its_assembly(tmp_path, path, build, refused):
    (facts,) = inspect_files([symbols({"lib/a.pdb": ""})(tmp_path)])
    facts = replace(facts, symbol_files=(SymbolFile("lib/a.pdb", "1ffffffff"),))
    owner = nuget_facts(binary(path, symbols=Symbols(build_id=f"{build}ffffffff")))
    assert bool(list(gallery.refusals(facts, facts.metadata, [owner]))) == refused


@pytest.mark.parametrize(
    ("feed", "instead", "expected"),
    [
        ("source: own", None, False),
        ("source: own, gallery-rules: true", None, True),
        ("source: own, trusted-publisher: me, gallery-rules: false", None, False),
        ("source: own, trusted-publisher: me", None, True),
        ("source: own, trusted-publisher: me", "https://feed.example/v3/index.json", False),
        ("source: ./feed, trusted-publisher: me", None, False),
    ],
)
def test_when_the_rules_apply_without_contacting_the_feed(tmp_path, feed, instead, expected):
    release = shipway.load(pipeline(tmp_path, f"publish: {{nuget: {{{feed}}}}}")).release
    limits = IndexLimits(250 << 20 if expected else None, gallery_rules=expected)
    assert index_limits(release, source=instead) == {"nuget": limits, "nuget-symbols": limits}


@pytest.mark.parametrize(("stated", "size", "refused"), [("", 250, False), ("", 251, True), ("300MiB", 251, False)])
def test_the_gallerys_limit_on_size(tmp_path, stated, size, refused):
    feed = f"source: own, gallery-rules: true, max-file-size: {stated or 'null'}"
    release = shipway.load(pipeline(tmp_path, f"publish: {{nuget: {{{feed}}}}}")).release
    (facts,) = inspect_files([package()(tmp_path)])
    found = judge([replace(facts, size=size << 20)], GateOptions(release=release)).findings
    assert [finding.symbol for finding in found if finding.rule == "index-ready"] == ["size"] * refused
