"""The one place that knows what a secret is, and hides it in every spelling."""

import base64
import html
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from shipway.errors import PublishError

HIDDEN = "***"

_SECRET_WORDS = r"TOKEN(?!I[SZ])|SECRET|PASS(?:WORD|WD|PHRASE)|CREDENTIAL|(?:API|PRIVATE|ACCESS)[_-]?KEY"
_SECRET_NAME = re.compile(_SECRET_WORDS, re.I)
_NAMES_A_PLACE = re.compile(r".*[_.-](FILE|PATH|DIR|URL|ENV|NAME)(:[A-Z]+)?", re.I)
_FOR_PUBLISHING = re.compile(
    r"(NIGHTLY_)?(TWINE_\w+|NUGET_API_KEY)|ACTIONS_ID_TOKEN_\w+|SHIPWAY_(GITHUB_TOKEN|\w+_(USERNAME|PASSWORD))"
)
_IN_ADDRESSES = (
    # A name with a password, or a token in place of both. A short name alone, such as git, is no secret.
    re.compile(r"(?<=://)([^/\s:]*:[^/\s]+|[^/\s:]{16,})(?=@)"),
    re.compile(rf"[?&](?:[\w-]{{0,40}}(?:{_SECRET_WORDS}|signature)|key|sig|auth)=([^&#\s\"']+)", re.I),
)
_PASSWORD_OPTION = re.compile(rf"--?[\w-]{{0,40}}(?:{_SECRET_WORDS}|storepass|keypass)|-pass(?:in)?|/p", re.I)
# shipway's placeholders, and the ways in which tools are told where to find a password.
_REFERENCE = re.compile(r"@?\{[\w:-]+\}|(?:env|file|fd):.*|-.*|\$.*")
# Shorter values, such as "1" or "false", are settings, and hiding them everywhere would garble a log.
_MIN_SECRET_LENGTH = 6

_learned: set[str] = set()
_for_signing: set[str] = set()


def is_secret_name(variable: str) -> bool:
    """Return whether a variable's name suggests a secret (TOKEN, PASSWORD...) or is reserved for signing."""
    return _SECRET_NAME.search(variable) is not None or is_for_signing(variable)


def is_secret_setting(name: str, value: str) -> bool:
    """Return whether a setting `name = value` that a user typed holds a secret itself, and not a path to one.

    The answer does not depend on this machine.
    """
    return bool(_SECRET_NAME.search(name)) and len(value) >= _MIN_SECRET_LENGTH and not _NAMES_A_PLACE.fullmatch(name)


def is_for_publishing(variable: str) -> bool:
    """Return whether an environment variable is one of those for uploading, such as TWINE_PASSWORD."""
    return _FOR_PUBLISHING.fullmatch(variable) is not None


def reserve_for_signing(variables: Iterable[str]) -> None:
    """Mark environment variables as secrets that only signing commands get, whatever their names."""
    _for_signing.update(name.upper() for name in variables)


def is_for_signing(variable: str) -> bool:
    """Return whether an environment variable was reserved for the signing commands."""
    # Windows puts a variable's name in upper case.
    return variable.upper() in _for_signing


def environment_for_helpers() -> dict[str, str]:
    """Return the environment without secrets, for git, conda and other programs that shipway runs for itself."""
    return {name: value for name, value in os.environ.items() if not _holds_a_secret(name, value)}


def _holds_a_secret(name: str, value: str) -> bool:
    """Return whether a variable is secret by its name, or holds a URL with a password and is no proxy setting."""
    has_password = hide_in_addresses(value) != value and not name.lower().endswith("_proxy")
    return is_secret_name(name) or is_for_publishing(name) or has_password


def remember(secret: str | None) -> None:
    """Register a secret that did not come from the environment, so that `redact` hides it from here on."""
    if secret:
        _learned.add(secret)


def shown_address(address: str) -> str:
    """Return a URL with its passwords and tokens hidden. They are also remembered, as a server may quote them."""
    for secret in in_addresses(address):
        remember(secret)
    return hide_in_addresses(address)


def check_sendable(credential: str, source: str) -> None:
    """Raise PublishError if a credential has a character that an HTTP header cannot carry.

    An HTTP library would otherwise quote the credential in its exception. `source` says where it came from.
    """
    if odd := next((c for c in credential if not c.isprintable() or ord(c) > 0xFF), None):
        what = "a byte order mark" if odd == "\ufeff" else "an invisible or unusual character"
        raise PublishError(f"{source} holds {what} (U+{ord(odd):04X}), as a saved or pasted token can. Set it again")


def in_addresses(text: str) -> Iterator[str]:
    """Yield the passwords and tokens that the URLs in a text hold."""
    userinfo, query = _IN_ADDRESSES
    for found in userinfo.findall(text):
        user, _, password = found.partition(":")
        yield password or user
    yield from query.findall(text)


def hide_in_addresses(text: str) -> str:
    """Return text with the passwords and tokens in its URLs replaced by ***."""
    # On a long log, looking for "@" or "=" first is much quicker than running the pattern.
    for pattern, sign in zip(_IN_ADDRESSES, "@=", strict=True):
        if sign in text:
            text = pattern.sub(lambda found: found[0].removesuffix(found[1]) + HIDDEN, text)
    return text


def in_command(words: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the position and the value of each password among a command's arguments."""
    previous = ""
    for position, word in enumerate(words):
        name, _, value = word.partition("=")
        if _PASSWORD_OPTION.fullmatch(previous):
            value = word
        elif not (_PASSWORD_OPTION.fullmatch(name) or (" " not in name and is_secret_setting(name, value))):
            value = ""
        if value and not _REFERENCE.fullmatch(value):
            yield position, value
        previous = word


def hide_in_command(words: Iterable[str]) -> tuple[str, ...]:
    """Return a command's words with passwords and tokens replaced by ***."""
    shown = [hide_in_addresses(word) for word in words]
    for position, secret in list(in_command(shown)):
        shown[position] = shown[position].removesuffix(secret) + HIDDEN
    return tuple(shown)


def redact(text: str) -> str:
    """Return text with every known secret replaced by ***. Use it on all free text that is printed or stored."""
    for spelling in _all_spellings(frozenset(_learned), frozenset(_for_signing), tuple(os.environ.items())):
        text = text.replace(spelling, HIDDEN)
    return hide_in_addresses(text)


@lru_cache(maxsize=1)
def _all_spellings(
    learned: frozenset[str], reserved: frozenset[str], environment: tuple[tuple[str, str], ...]
) -> list[str]:
    """Return every form in which any known secret can appear.

    The longest come first, so that replacing them in order leaves no part of a secret behind.
    """
    known = set(learned)
    for name, value in environment:
        if _SECRET_NAME.search(name) or name.upper() in reserved:
            known.add(value)
        known.update(in_addresses(value))
    # A log is redacted line by line, so each line of a secret such as a PEM key counts by itself.
    known |= {line.strip().strip("\ufeff\u200b") for secret in known for line in secret.splitlines()}
    known |= set(map(unquote, known))
    spellings = {spelling for secret in known if len(secret) >= _MIN_SECRET_LENGTH for spelling in _spellings(secret)}
    return sorted(spellings, key=len, reverse=True)


def _spellings(secret: str) -> Iterator[str]:
    """Yield the forms in which a secret can appear in a log: raw, escaped, percent-encoded and in base64."""
    data = os.fsencode(secret)
    yield from (secret, html.escape(secret), shlex.quote(secret).strip("'") or secret)
    yield from (repr(secret)[1:-1], ascii(secret)[1:-1], repr(data)[2:-1], json.dumps(secret)[1:-1])
    yield from (quote(data), quote(data, safe=""), quote_plus(data))
    # A secret's base64 form depends on how many bytes, such as a user name, come before it.
    for before, shared in ((0, 0), (1, 2), (2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            text = encode(bytes(before) + data).decode()
            yield text[shared : (before + len(data)) * 4 // 3]
