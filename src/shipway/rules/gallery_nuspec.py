"""What the public NuGet gallery refuses in the nuspec of a package or of a symbol package."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

from shipway.pipeline.versions import NUGET_VERSION, as_nuget_writes, nuget_order
from shipway.rules.nuget_format import FIXED_RANGE

_ID = r"\w+([.-]\w+)*"
_URLS = ("projectUrl", "iconUrl", "licenseUrl")
LONGEST = dict.fromkeys(("authors", "copyright", "description", "summary", "tags", *_URLS), 4000)
LONGEST |= {"releaseNotes": 35000, "title": 256, "language": 20}
_BOOLEANS = ("developmentDependency", "requireLicenseAcceptance", "serviceable")
_RESERVED = re.compile(
    r"created|published|listed|lastEdited|isPrerelease|verbatimVersion|dependencyGroups|supportedFrameworks"
    r"|package(Entries|Hash|HashAlgorithm|Size)|(?!tags)(?i:tags)"
)
# A framework is a family, a version and a profile or platform. NuGet also takes any long name, which has a comma.
_FRAMEWORK = (
    r"(?i).*,.*|(\.?net(framework|standard(app)?|core(app)?|platform|portable|mf|(micro|nano)framework)?|dotnet|portable"
    r"|(dnx|asp\.?net)(core)?|native|(mono|xamarin)[a-z.]+|sl|silverlight|wpa?|win(rt|dows(phone(app)?)?)?|uap|tizen"
    r"|any|agnostic|)[\d.]*(-.+)?"
)
_NEWEST_CLIENT = "7.3.1.1"


def faults(nuspec: Element) -> Iterator[str]:
    """Yield a cause for each refusal of a nuspec's <metadata> element, whose tags must have no namespace."""
    for check in (_element_faults, _length_faults, _identity_faults, _framework_faults, _dependency_faults):
        yield from check(nuspec)


def repeated(names: Iterable[str]) -> list[str]:
    """Return, in lower case, the names that occur more than once if letter case is ignored."""
    return [name for name, count in Counter(map(str.lower, names)).items() if count > 1]


def length_of(text: str) -> int:
    """Return a text's length as the gallery counts it, in UTF-16, where an emoji takes two."""
    return len(text.encode("utf-16-le")) // 2


def _element_faults(nuspec: Element) -> Iterator[str]:
    yield from (f"its nuspec has <{name}> twice" for name in repeated(element.tag for element in nuspec))
    if not nuspec.findtext("description", "").strip():
        yield "its nuspec has no <description>"
    for element in nuspec:
        text = (element.text or "").strip()
        if _RESERVED.fullmatch(element.tag):
            yield f"a nuspec may not have <{element.tag}>"
        elif element.tag in _BOOLEANS and text.lower() not in ("true", "false"):
            yield f'its <{element.tag}> is "{text}", and not true or false'
        elif element.tag in _URLS and text and not _is_web_address(text):
            yield f'its <{element.tag}> "{text}" is not a valid URL that starts with https:// or http://'


def _is_web_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        # Reading the port raises ValueError for an invalid one.
        place = f"{url.scheme}://{url.hostname or ''}/{url.port}"
        return re.match(r"https?://[\w:-]+(\.[\w:-]+)*\.?/", place) is not None
    except ValueError:
        return False


def _length_faults(nuspec: Element) -> Iterator[str]:
    texts = [(f"<{name}>", nuspec.findtext(name, ""), limit) for name, limit in LONGEST.items()]
    version, plus, build = nuspec.findtext("version", "").partition("+")
    version = as_nuget_writes(version) + plus + build
    texts += [("version", version, 64), ("id with the version", nuspec.findtext("id", "") + version, 160)]
    for tag, attribute, limit in (
        ("repository", "type", 100),
        ("repository", "url", 4000),
        ("dependency", "id", 128),
        ("dependency", "version", 256),
    ):
        texts += [(f"{tag} {attribute}", element.get(attribute, ""), limit) for element in nuspec.iter(tag)]
    listed = (
        f"{each.get('id')}:[{each.get('version')}, ):{group.get('targetFramework', '')}"
        for group in nuspec.iter()
        for each in group.iterfind("dependency")
    )
    for name, text, limit in (*texts, ("list of dependencies", "|".join(listed), 32767)):
        if (length := length_of(text)) > limit:
            yield f"its {name} has {length:,} characters, and the gallery takes {limit:,}"


def _identity_faults(nuspec: Element) -> Iterator[str]:
    if not (name := nuspec.findtext("id", "")).isascii() or name != name.strip():
        yield f'the gallery takes only ASCII letters, digits, dots, dashes and underscores in a new id, not "{name}"'
    version = nuspec.findtext("version", "").strip()
    if "." not in version or not re.fullmatch(NUGET_VERSION, version) or _has_a_numeric_label(version):
        yield f"the gallery does not take the version {version}. Write it as 1.0.0, 1.0.0-rc1 or 1.0.0-1.rc"
    for kind in (element.get("name", "") for element in nuspec.iter("packageType")):
        if not re.fullmatch(_ID, kind):
            yield f'"{kind}" is not a valid package type'
    client = nuspec.get("minClientVersion", "0")
    if not re.fullmatch(NUGET_VERSION, client) or nuget_order(client) > nuget_order(_NEWEST_CLIENT):
        yield f"its minClientVersion is {client}, and the gallery takes up to {_NEWEST_CLIENT}"


def _has_a_numeric_label(version: str) -> bool:
    """Return whether a version's only label starts with no letter. It passes for SemVer 1, which forbids that."""
    return re.fullmatch(r"[\d.]+-[\d-][^.+]*", version) is not None


def _framework_faults(nuspec: Element) -> Iterator[str]:
    groups = [group.get("targetFramework", "") for group in nuspec.iterfind("dependencies/group")]
    short_names = (re.sub(r"(?i)\.|framework", "", name) or "any" for name in groups)
    yield from (f'it has two groups of dependencies for "{name}"' for name in repeated(short_names))
    assemblies = ",".join(element.get("targetFramework", "") for element in nuspec.iter("frameworkAssembly"))
    for name in (*groups, *assemblies.split(",")):
        if not re.fullmatch(_FRAMEWORK, name.strip()):
            yield f'NuGet knows no target framework "{name}"'


def _dependency_faults(nuspec: Element) -> Iterator[str]:
    for group in nuspec.iter():
        names = (element.get("id", "") for element in group.iterfind("dependency"))
        yield from (f"one group of dependencies has {name} twice" for name in repeated(names))
    for name, allowed in dict.fromkeys((e.get("id", ""), e.get("version", "")) for e in nuspec.iter("dependency")):
        if not re.fullmatch(_ID, name):
            yield f'the dependency "{name}" is not a valid package id'
        bounds = re.findall(r"[^][(),\s]+", allowed)
        if not (bounds and re.fullmatch(FIXED_RANGE, allowed)) or bounds != sorted(bounds, key=nuget_order):
            yield f"the dependency {name} {allowed} has a missing, floating or invalid range of versions"
        elif "+" in allowed or any(map(_has_a_numeric_label, bounds)):
            yield f'the dependency {name} {allowed} has a "+" part, or a lone label that starts with no letter'
