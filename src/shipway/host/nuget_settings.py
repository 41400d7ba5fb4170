"""The nuget.config files that apply to a folder, and the credentials that a restore needs for private feeds."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from shipway.child_environment import child_environment

_FOR_FEEDS = ("NuGetPackageSourceCredentials_*", "VSS_NUGET_*", "ARTIFACTS_CREDENTIALPROVIDER_*", "NUGET_PASSWORD")


def config_files(start: Path) -> Iterator[Path]:
    """Yield each nuget.config from a folder outwards, and last the user's own."""
    personal = (
        Path(os.environ.get("APPDATA", ""), "NuGet") if sys.platform == "win32" else Path.home() / ".nuget" / "NuGet"
    )
    for folder in (start, *start.parents, personal):
        yield from folder.glob("[Nn]u[Gg]et.[Cc]onfig")


def feed_credentials(start: Path) -> dict[str, str]:
    """Return the withheld variables that NuGet itself reads, or that a nuget.config for this folder has as %NAME%."""
    texts = (file.read_text(encoding="utf-8", errors="replace") for file in config_files(start))
    named = [name for text in texts for name in re.findall(r"%(\w+)%", text)]
    return dict(child_environment(passed=[*_FOR_FEEDS, *named]).items() - child_environment().items())
