"""Keep secrets out of logs, messages and manifests."""

import os
import re
from collections.abc import Iterable

_SECRET_NAME = re.compile(r"TOKEN(?!I[SZ])|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|(API|PRIVATE|ACCESS)_?KEY", re.I)
_CREDENTIALS_IN_URL = re.compile(r"(?<=://)[^/\s@]+(?=@)")
# Shorter values, such as "1" or "false", are settings, and hiding them would garble a log.
_SHORTEST = 6
_learned: set[str] = set()
_for_signing: set[str] = set()


def is_secret_name(variable: str) -> bool:
    return _SECRET_NAME.search(variable) is not None or is_for_signing(variable)


def reserve_for_signing(variables: Iterable[str]) -> None:
    """The pipeline calls these secret, whatever their names."""
    _for_signing.update(name.upper() for name in variables)


def is_for_signing(variable: str) -> bool:
    # Windows puts a variable's name in upper case.
    return variable.upper() in _for_signing


def remember(secret: str | None) -> None:
    """Hide a secret that came from elsewhere than the environment."""
    if secret:
        _learned.add(secret)


def redact(text: str) -> str:
    secrets = _learned | {value for name, value in os.environ.items() if is_secret_name(name)}
    # A log is written line by line, and a key in PEM form has many.
    secrets |= {line.strip() for secret in secrets for line in secret.splitlines()}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return _CREDENTIALS_IN_URL.sub("***", text)
