"""Find a NuGet source and its credentials where `dotnet nuget push` finds them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from shipway.errors import UsageError, unknown_word
from shipway.host.dotnet_sdk import config_files
from shipway.pipeline.addresses import check_address, is_folder


def resolve_source(source: str) -> str:
    """Return the URL or folder for a source's name in nuget.config. Any other address is returned as it is."""
    if "://" in source or is_folder(source):
        return source
    named = {name.lower(): address for name, address in reversed(list(_configured_sources()))}
    if source.lower() not in named and not Path(source).is_dir():
        unknown = unknown_word("NuGet source", source, named or [f"./{source}"])
        raise UsageError(f"{unknown} (write a new folder as ./{source})")
    address = named.get(source.lower(), source)
    check_address(address)
    return address


def credentials_for(url: str) -> tuple[str, str]:
    """Return the user name and password for a feed. Each is empty if it is not configured."""
    user, password = os.environ.get("NUGET_USERNAME", ""), os.environ.get("NUGET_PASSWORD", "").strip("\r\n")
    if user or password:
        return user, password
    for name in (name for name, address in _configured_sources() if address.rstrip("/") == url.rstrip("/")):
        stated = os.environ.get(f"NuGetPackageSourceCredentials_{name}", "")
        if found := re.match(r"(?i)\s*Username=(.*?);\s*Password=(.*?)(;\s*ValidAuthenticationTypes=.*)?$", stated):
            return found[1], found[2]
        for _, config in _config_files():
            for entry in config.iterfind("packageSourceCredentials/*"):
                if entry.tag.replace("_x0020_", " ") == name:
                    values = {item.get("key", "").lower(): _expanded(item.get("value", "")) for item in entry}
                    return values.get("username", ""), values.get("cleartextpassword", "")
    return "", ""


def _expanded(value: str) -> str:
    return re.sub(r"%(\w+)%", lambda found: os.environ.get(found[1], found[0]), value)


def _config_files() -> Iterator[tuple[Path, ElementTree.Element]]:
    for file in config_files(Path.cwd()):
        try:
            yield file.parent, ElementTree.parse(file).getroot()
        except ElementTree.ParseError as error:
            raise UsageError(f"{file}: cannot be read: {error}") from None


def _configured_sources() -> Iterator[tuple[str, str]]:
    """Yield each source's name and address, from the nearest nuget.config outwards as far as a <clear />."""
    for folder, config in _config_files():
        for entry in config.iterfind("packageSources/add"):
            value = _expanded(entry.get("value", ""))
            yield entry.get("key", ""), value if "://" in value else str(folder / value.replace("\\", "/"))
        if config.find("packageSources/clear") is not None:
            return
