"""Keep secrets out of logs, messages and manifests."""

import os
import re

_SECRET_NAME = re.compile(r"TOKEN(?!I[SZ])|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|(API|PRIVATE|ACCESS)_?KEY", re.I)
_CREDENTIALS_IN_URL = re.compile(r"(?<=://)[^/\s@]+(?=@)")
# Shorter values, such as "1" or "false", are settings, and hiding them would garble a log.
_SHORTEST = 6
_learned: set[str] = set()


def is_secret_name(variable: str) -> bool:
    return _SECRET_NAME.search(variable) is not None


def remember(secret: str | None) -> None:
    """Hide a secret that came from elsewhere than the environment."""
    _learned.update([secret] if secret else [])


def redact(text: str) -> str:
    secrets = _learned | {value for name, value in os.environ.items() if is_secret_name(name)}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return _CREDENTIALS_IN_URL.sub("***", text)
