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
# This is matched against a name's words, in upper case and joined by "_". PGPASSWORD and SSHPASS have no separator.
_CREDENTIAL_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)|CREDENTIALS?|(API|ACCESS|PRIVATE)KEY|SSHPASS)\d*(_|$)"
    r"|(^|_)(PAT|CREDS|AUTH|CONNECTION_STRING|FEED_ENDPOINTS)(_|$)|(^|_)(?<!ENVIRONMENT_)PASS(_|$)|_PWD$"
    r"|(?<!PUBLIC)(?<!CACHE)(?<!CONFIG)_KEY(_|$)"
)
_NAMES_A_PLACE = re.compile(r".*[_.-](FILE|PATH|DIR|URL|ENV|NAME|SOCK)(:[A-Z]+)?", re.I)
# PyPI, GitHub and GitLab begin their tokens so, whatever the variable is called.
_KNOWN_TOKEN = re.compile(r"(pypi-Ag|gh[pousr]_|github_pat_|glpat-)[\w-]{20,}")
# These are a connection string's password, and an HTTP header that is given to git.
_IN_VALUES = re.compile(r"""(?i)\b(?:(?:password|pwd|accountkey)"?\s*[=:]\s*"?|authorization: *\w+ +)([^;"\s]+)""")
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
_declared: set[str] = set()


def _has_a_credentials_name(name: str) -> bool:
    """Return whether one of a name's whole words means a credential, as in GH_PAT and not in MAX_TOKENS."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).upper()
    return _CREDENTIAL_NAME.search(words) is not None


def is_credential(variable: str, value: str) -> bool:
    """Return whether an environment variable is a credential as a whole, by its name or by the form of its value."""
    # Windows puts a variable's name in upper case.
    return variable.upper() in _declared or _has_a_credentials_name(variable) or bool(_KNOWN_TOKEN.fullmatch(value))


def is_secret_setting(name: str, value: str) -> bool:
    """Return whether a setting `name = value` that a user typed holds a secret itself, and not a path to one.

    The answer does not depend on this machine.
    """
    return _has_a_credentials_name(name) and len(value) >= _MIN_SECRET_LENGTH and not _NAMES_A_PLACE.fullmatch(name)


def declare_credentials(variables: Iterable[str]) -> None:
    _declared.update(name.upper() for name in variables)


def without_passwords(value: str) -> str:
    """Return a variable's value without the passwords and tokens in its URLs, connection strings and HTTP headers.

    The rest stays. An index's address has to, because an installer would otherwise fall back on the public index.
    """
    userinfo, query = _IN_ADDRESSES
    if "@" in value:
        value = re.sub(f"{userinfo.pattern}@", "", value)
    for pattern in (query, _IN_VALUES):
        value = pattern.sub(lambda found: found[0].removesuffix(found[1]), value)
    return value


def telltale_values() -> dict[str, str]:
    """Return the known secrets that no text would hold by chance, each with the name of its variable.

    A plain word is left out, such as the password "postgres" of a test database. So is the path of a file.
    """
    named = dict.fromkeys(sorted(_learned), "a configuration file") | _in_variables(os.environ.items())
    return {
        value: name
        for value, name in named.items()
        # os.path returns False for a value that is too long to be a file name, where pathlib raises.
        if len(value) >= 8 and not re.fullmatch(r"[A-Za-z][a-z]{,14}|\d{,15}", value) and not os.path.exists(value)  # noqa: PTH110
    }


def _in_variables(variables: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the secrets that these environment variables hold, each with its variable's name."""
    found: dict[str, str] = {}
    for name, value in variables:
        is_secret = is_credential(name, value) and (name.upper() in _declared or not _NAMES_A_PLACE.fullmatch(name))
        found |= dict.fromkeys([*[value.strip()] * is_secret, *in_addresses(value), *_IN_VALUES.findall(value)], name)
    return found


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
    for spelling in _all_spellings(frozenset(_learned), frozenset(_declared), tuple(os.environ.items())):
        text = text.replace(spelling, HIDDEN)
    return hide_in_addresses(text)


@lru_cache(maxsize=1)
def _all_spellings(
    learned: frozenset[str], declared: frozenset[str], environment: tuple[tuple[str, str], ...]
) -> list[str]:
    """Return every form in which any known secret can appear.

    The longest come first, so that replacing them in order leaves no part of a secret behind. The names in `declared`
    are an argument so that a change to them is not answered from the cache.
    """
    known = {*learned, *_in_variables(environment)}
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
