"""The Python indexes that the user has configured, for pip or for uv."""

import ast
import os
import sys
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from shipway import secrets
from shipway.host.environment import inherited_environment
from shipway.host.processes import output_of

Stated = tuple[tuple[str, str], ...]
"""The PIP_* variables that a pipeline sets, as pairs of name and value. They win over the user's."""
_SAME_IN_UV = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}


@cache
def _pip_settings(stated: Stated = ()) -> dict[str, str]:
    """Return the settings that `pip install` would take from pip's configuration files and variables."""
    environment = inherited_environment() | dict(stated) | {"PYTHONIOENCODING": sys.getfilesystemencoding()}
    listing = output_of([sys.executable, "-P", "-m", "pip", "config", "list"], env=environment) or ""
    lines = [line.partition("=") for line in listing.splitlines()]
    settings = {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for key, _, value in lines
        if key.startswith(section)
    }
    for secret in secrets.in_addresses(" ".join(settings.values())):
        secrets.remember(secret)
    return settings


def _is_on(setting: str, stated: Stated = ()) -> bool:
    """Return whether one of pip's boolean settings is true."""
    return _pip_settings(stated).get(setting, "").lower() in ("1", "on", "t", "true", "y", "yes")


def local_path(address: str) -> Path | None:
    """Return the file or folder that an address names, or None if it names a server."""
    if address.startswith("file:"):
        return Path(url2pathname(urlsplit(address).path))
    return None if "://" in address else Path(address).expanduser().resolve()


def _reachable(addresses: str) -> list[str]:
    """Split a list of index addresses, drop local paths that do not exist, and turn the other paths into URLs.

    pip ignores a missing folder, but uv fails on it.
    """
    places = ((address, local_path(address)) for address in addresses.split())
    return [path.as_uri() if path else address for address, path in places if path is None or path.exists()]


def uv_variables(stated: Stated = ()) -> dict[str, str]:
    """Return pip's settings as uv's variables, since uv reads none of pip's. The user's own UV_* variables win."""
    settings = _pip_settings(stated)
    variables = {name: " ".join(settings.get(key, "").split()) for key, name in _SAME_IN_UV.items()}
    variables |= {
        "UV_EXTRA_INDEX_URL": " ".join(_reachable(settings.get("extra-index-url", ""))),
        "UV_FIND_LINKS": ",".join(_reachable(settings.get("find-links", ""))),
        "UV_PRERELEASE": "allow" if _is_on("pre", stated) else "",
        "UV_KEYRING_PROVIDER": "subprocess" if settings.get("keyring-provider") in ("import", "subprocess") else "",
        "UV_SYSTEM_CERTS": "1",
        # pip takes the best version from all indexes, and uv would stop at the first that knows the name.
        "UV_INDEX_STRATEGY": "unsafe-best-match" if "extra-index-url" in settings else "",
    }
    own = {name: value for name, value in os.environ.items() if name.startswith("UV_")}
    return {name: value for name, value in variables.items() if value} | own


def uv_options(stated: Stated = ()) -> list[str]:
    """Return those of pip's settings that uv takes only as options."""
    constraints = [*_pip_settings(stated).get("constraint", "").split(), *os.environ.get("UV_CONSTRAINT", "").split()]
    options = [f"--constraint={local_path(file) or file}" for file in constraints]
    return [*options, "--no-index"] if _is_on("no-index", stated) else options


def addresses(default_index: str) -> tuple[list[str], list[str]]:
    """Return the user's simple indexes and find-links locations, as two lists. An address can hold a password."""
    variables = uv_variables()
    main = variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL") or default_index
    further = f"{variables.get('UV_INDEX', '')} {variables.get('UV_EXTRA_INDEX_URL', '')}".split()
    links = list(filter(None, variables.get("UV_FIND_LINKS", "").split(",")))
    return [] if _is_on("no-index") else [main, *further], links
