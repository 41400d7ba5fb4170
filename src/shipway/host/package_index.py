"""The Python indexes that the user has configured, for pip or for uv, and how to tell them to an installer."""

import ast
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from shipway import files, secrets
from shipway.child_environment import child_environment
from shipway.host.processes import output_of
from shipway.pipeline.addresses import folder_named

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
# These choose among a package's files, or say how to reach an index, and name no place on this machine.
_PLAIN_SETTINGS = "no-index trusted-host pre no-binary only-binary prefer-binary timeout default-timeout retries"


@cache
def _pip_settings(stated: Stated = ()) -> dict[str, str]:
    environment = child_environment(passed=["PIP_*"]) | dict(stated) | {"PYTHONIOENCODING": sys.getfilesystemencoding()}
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
    return _pip_settings(stated).get(setting, "").lower() in ("1", "on", "t", "true", "y", "yes")


def local_path(address: str) -> Path | None:
    """Return the file or folder that an address names, or None if it names a server."""
    if address.startswith("file:"):
        return folder_named(address)
    return None if "://" in address else Path(address).expanduser().resolve()


def _reachable(addresses: str) -> list[str]:
    """Split a list of index addresses, drop local paths that do not exist, and turn the other paths into URLs.

    pip ignores a missing folder, but uv fails on it.
    """
    places = ((address, local_path(address)) for address in addresses.split())
    return [path.as_uri() if path else address for address, path in places if path is None or path.exists()]


def uv_variables(stated: Stated = ()) -> dict[str, str]:
    """Return pip's settings as uv's variables, since uv reads none of pip's. They can hold an index's password.

    The user's own UV_* variables win, except over what the pipeline states. Further indexes of both are asked.
    """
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
    overruled = {name.replace("PIP_", "UV_", 1) for name, _ in stated}
    overruled |= {"UV_DEFAULT_INDEX"} if "UV_INDEX_URL" in overruled else set()
    own = child_environment(passed=["UV_*INDEX*", "UV_FIND_LINKS"])
    own = {name: value for name, value in own.items() if name.startswith("UV_") and name not in overruled}
    for name, separator in (("UV_EXTRA_INDEX_URL", " "), ("UV_FIND_LINKS", ",")):
        own[name] = separator.join(filter(None, [own.get(name), variables[name]]))
    return {name: value for name, value in (variables | own).items() if value}


def _constraints(stated: Stated, kind: str = "constraint") -> list[str]:
    """Return the addresses of the user's constraints files, for pip and for uv."""
    for_uv = os.environ.get(f"UV_{kind.replace('-', '_').upper()}", "")
    return [*_pip_settings(stated).get(kind, "").split(), *for_uv.split()]


def uv_options(stated: Stated = (), for_a_backend: bool = False) -> list[str]:
    """Return those of pip's settings that uv takes only as options.

    Build constraints apply too if the packages are installed `for_a_backend`.
    """
    settings = _pip_settings(stated)
    constraints = [*_constraints(stated), *(_constraints(stated, "build-constraint") if for_a_backend else ())]
    options = [f"--constraint={local_path(file) or file}" for file in constraints]
    for key in ("no-binary", "only-binary") if for_a_backend else ():
        options += [f"--{key}={name}" for name in re.findall(r"[^\s,]+", settings.get(key, ""))]
    return [*options, "--no-index"] if _is_on("no-index", stated) else options


def addresses(stated: Stated = ()) -> tuple[str | None, list[str], list[str]]:
    """Return the user's main index, further indexes and find-links locations. An address can hold a password.

    The main index is None if the user has left it to the installer.
    """
    variables = uv_variables(stated)

    def url_of(entry: str) -> str:
        """Return an index's URL. uv lets it have a name, under which variables hold its credentials."""
        if not (named := re.fullmatch(r"([\w.-]+)=(\w+://)(.*)", entry)):
            return entry
        prefix = f"UV_INDEX_{re.sub(r'[.-]', '_', named[1]).upper()}"
        login = ":".join(quote(variables.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD"))
        return named[2] + (f"{login}@" if login != ":" else "") + named[3]

    main = variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL")
    further = f"{variables.get('UV_INDEX', '')} {variables.get('UV_EXTRA_INDEX_URL', '')}".split()
    links = list(filter(None, variables.get("UV_FIND_LINKS", "").split(",")))
    return main and url_of(main), list(map(url_of, further)), links


def uses_indexes() -> bool:
    return not _is_on("no-index")


def for_another_installer(stated: Stated, folder: Path, seen_as: Callable[[Path], str]) -> dict[str, str]:
    """Return the variables that give the user's indexes, certificates and constraints to a pip or uv elsewhere.

    `seen_as` returns the path under which that installer finds a file of this machine. No variable has a password:
    those go into a netrc file in `folder`, which has to be private.
    """
    settings = _pip_settings(stated)
    logins: list[str] = []

    def located(*places: str | None) -> str:
        """Return addresses as the other installer has to be given them, joined by spaces."""
        found = []
        for address in filter(None, places):
            parts = urlsplit(address)
            if path := local_path(address):
                address = f"file://{quote('/' + seen_as(path).lstrip('/'), safe='/:')}"
            elif parts.username is not None:
                user, password = (_quoted(unquote(part or "")) for part in (parts.username, parts.password))
                logins.append(f"machine {parts.hostname} login {user} password {password}\n")
                address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
            found.append(address)
        return " ".join(found)

    main, further, links = addresses(stated)
    places = {
        "INDEX_URL": located(main),
        "EXTRA_INDEX_URL": located(*further),
        "FIND_LINKS": located(*links),
        "CONSTRAINT": located(*_constraints(stated)),
        "BUILD_CONSTRAINT": located(*_constraints(stated, "build-constraint")),
    }
    variables = {f"{tool}_{name}": value for tool in ("PIP", "UV") for name, value in places.items()}
    variables["UV_FIND_LINKS"] = places["FIND_LINKS"].replace(" ", ",")
    variables |= {f"PIP_{key.replace('-', '_').upper()}": settings.get(key, "") for key in _PLAIN_SETTINGS.split()}
    for_uv = uv_variables(stated)
    variables |= {name: for_uv.get(name, "") for name in ("UV_INSECURE_HOST", "UV_PRERELEASE", "UV_INDEX_STRATEGY")}
    variables["PIP_PROXY"] = secrets.without_passwords(settings.get("proxy", ""))
    if client := settings.get("client-cert"):
        variables |= dict.fromkeys(("PIP_CLIENT_CERT", "SSL_CLIENT_CERT"), seen_as(Path(client).resolve()))
    if bundle := _certificates(settings, folder):
        variables |= dict.fromkeys(("PIP_CERT", "SSL_CERT_FILE"), seen_as(bundle))
    own_logins = Path(os.environ.get("NETRC") or Path.home() / ".netrc")
    hosts = {urlsplit(address).hostname for address in (main or "", *further, *links)}
    logins += _logins_for(hosts, own_logins)
    if logins:
        files.write_text(folder / "netrc", "".join(reversed(logins)))
        variables["NETRC"] = seen_as(folder / "netrc")
    return {name: value for name, value in variables.items() if value}


def _quoted(word: str) -> str:
    """Return a word as a netrc file has to spell it. Older Pythons read only words that need no quotes."""
    return word if re.fullmatch(r'[^\s"\\#]+', word) else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def _logins_for(hosts: set[str | None], file: Path) -> list[str]:
    """Return the lines of the user's own netrc file for these hosts. Its other passwords stay behind."""
    from netrc import NetrcParseError, netrc

    try:
        known = netrc(file).hosts
    except (OSError, NetrcParseError):
        return []
    chosen = {host: known[host] for host in hosts if host in known}
    return [f"machine {host} login {_quoted(u)} password {_quoted(p)}\n" for host, (u, _, p) in chosen.items()]


def _certificates(settings: dict[str, str], folder: Path) -> Path | None:
    """Write the user's own certificates with the usual ones into `folder`, or return None if there are none."""
    stated = (settings.get("cert"), *map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")))
    if not (own := [Path(file) for file in dict.fromkeys(stated) if file and Path(file).is_file()]):
        return None
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    bundle = folder / "certificates.pem"
    bundle.write_bytes(b"\n".join(file.read_bytes() for file in (*own, Path(DEFAULT_CA_BUNDLE_PATH))))
    return bundle
