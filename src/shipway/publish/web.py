"""What the destinations that are servers have in common: retries, and reading a refusal."""

import ipaddress
import re
import time
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

import requests

from shipway.errors import PublishError

T = TypeVar("T")
TIMEOUT = (15, 300)
_ATTEMPTS = 5


class TransientError(PublishError):
    """Trying again may well work."""


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def same_server(one: str, other: str) -> bool:
    return urlsplit(one)[:2] == urlsplit(other)[:2]


def with_retries(action: Callable[[], T], say: Callable[[str], None]) -> T:
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return action()
        except requests.exceptions.SSLError as error:
            raise PublishError(f"the server's certificate was not accepted: {error}") from None
        except (
            TransientError,
            requests.ConnectionError,
            requests.Timeout,
            requests.exceptions.ChunkedEncodingError,
        ) as error:
            cause = str(error) if isinstance(error, TransientError) else _no_answer(error)
            if attempt == _ATTEMPTS:
                raise TransientError(f"{cause}, {_ATTEMPTS} times over") from None
            say(f"{cause}; trying again in {(delay := 2**attempt / 4):g} s")
            time.sleep(delay)
        except requests.RequestException as error:
            raise PublishError(str(error)) from None
    raise AssertionError


def _no_answer(error: requests.RequestException) -> str:
    return f"no answer from {urlsplit(getattr(error.request, 'url', None) or '').netloc or 'the server'}"


def raise_for(response: requests.Response, credentials: str) -> None:
    """`credentials` says where this destination's come from."""
    if response.ok and not response.is_redirect:
        return
    status = f"{urlsplit(response.url).netloc} answered {response.status_code} {response.reason}"
    if response.status_code in (408, 429) or response.status_code >= 500:
        raise TransientError(status)
    if response.status_code in (401, 403):
        raise PublishError(f"{status}: the credentials are wrong, or do not allow this. Check {credentials}")
    if response.is_redirect:
        raise PublishError(f"{status}: the address has moved to {response.headers['location']}. Use that one")
    explanation = " ".join(re.sub(r"(?s)<(style|head).*?</\1>|<[^>]*>", " ", response.text[:5000]).split())[:300]
    raise PublishError(f"{status}: {explanation}")
