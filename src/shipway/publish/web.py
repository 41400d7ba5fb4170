"""What the destinations that are servers have in common: retries, and reading a refusal."""

import html
import ipaddress
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from requests.exceptions import ChunkedEncodingError, ContentDecodingError
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from shipway.errors import PublishError
from shipway.files import with_path_in_errors
from shipway.host.progress import Say
from shipway.publish.destination import Destination, DoubtfulReplyError, DuplicateError, Presence, RefusedError, Upload
from shipway.secrets import redact

T = TypeVar("T")
TIMEOUT = (15, 300)
_ATTEMPTS = 5
_LONGEST_PAUSE = 300
_HEARTBEAT = 10
_LONGEST_PHRASE = max(len(status.phrase) for status in HTTPStatus)
# These statuses say that the request was not acted on.
_TURNED_AWAY = (408, 429, 503)
_PASSWORD_FIELD = re.compile(r"<input\b[^<>]*type=\W?password", re.I)
_WEB_PAGE = re.compile(r"<(!doctype html|html|form|body)\b", re.I)


class TransientError(PublishError):
    """A network or server failure that may well go away when the request is repeated."""

    def __init__(self, cause: str, *, may_have_arrived: bool = True, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.may_have_arrived = may_have_arrived
        self.retry_after = retry_after


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def same_server(one: str, other: str) -> bool:
    """Return whether two URLs have the same scheme, host and port."""
    return urlsplit(one)[:2] == urlsplit(other)[:2]


@contextmanager
def as_publish_errors() -> Iterator[None]:
    """Turn the exceptions of `requests` into TransientError where a retry may help, and into PublishError otherwise."""
    try:
        yield
    except (requests.ConnectionError, requests.Timeout, ChunkedEncodingError, ContentDecodingError) as error:
        if isinstance(error, requests.exceptions.SSLError) and "certificate" in str(error).lower():
            raise PublishError(f"the server's certificate was not accepted: {error}") from None
        # urllib3 retries only what it could not send.
        never_sent = isinstance(error.args and error.args[0], MaxRetryError)
        server = _host(getattr(error.request, "url", None) or "") or "the server"
        raise TransientError(f"no answer from {server}", may_have_arrived=not never_sent) from None
    except requests.RequestException as error:
        raise PublishError(str(error)) from None


@contextmanager
def _heartbeat(what: str, say: Say) -> Iterator[None]:
    """Print a "still ..." message at intervals while the `with` block runs."""
    done = threading.Event()
    started = time.monotonic()

    def beat() -> None:
        while not done.wait(_HEARTBEAT):
            say(f"still {what} after {time.monotonic() - started:.0f} s. A silence of {TIMEOUT[1]} s ends this attempt")

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def with_retries(action: Callable[[], T], what: str, say: Say) -> T:
    """Call `action` and return its result, retrying with growing pauses after a transient network or server error.

    The phrase `what` completes the message "still ...", which is printed while an action takes long.
    """
    attempt = 1
    while True:
        try:
            with _heartbeat(what, say), as_publish_errors():
                return action()
        except TransientError as error:
            if error.retry_after > _LONGEST_PAUSE:
                raise TransientError(f"{error}, and asks for a pause of {error.retry_after:.0f} s") from None
            if attempt == _ATTEMPTS:
                raise TransientError(f"{error}, {_ATTEMPTS} times over") from None
            pause = max(2**attempt / 4, error.retry_after)
            say(f"{error}; trying again in {pause:.3g} s")
            time.sleep(pause)
            attempt += 1


def session_for(url: str) -> requests.Session:
    """Return a new session for a URL. For plain HTTP on loopback, it ignores the environment's proxies and .netrc."""
    session = requests.Session()
    session.trust_env = not (is_loopback(url) and url.startswith("http:"))
    return session


def download(url: str, file: Path, say: Say, headers: Mapping[str, str] | None = None) -> bool:
    """Download a URL to a file, with retries, and return False if nothing is there.

    A redirect to another server does not get the credentials.
    """

    def get() -> bool:
        with session_for(url).get(url, headers=headers, timeout=TIMEOUT, stream=True) as response:
            if not _has_a_file(response):
                return False
            with with_path_in_errors(file), file.open("wb") as stream:
                stream.writelines(response.iter_content(1 << 20))
        return True

    return with_retries(get, f"reading {url}", say)


def is_served(url: str, say: Say, session: requests.Session | None = None, auth: Any = None) -> bool:
    """Return whether a link leads to a file. Raise PublishError if the server refuses to say, or fails.

    Many servers refuse a HEAD request, so this sends a GET and reads only the reply's headers.
    """

    def get() -> bool:
        with (session or session_for(url)).get(url, auth=auth, timeout=TIMEOUT, stream=True) as response:
            return _has_a_file(response)

    return with_retries(get, f"reading {url}", say)


def _has_a_file(response: requests.Response) -> bool:
    """Return whether a reply to a GET holds a file. Raise PublishError for any failure other than its absence."""
    if response.status_code in (404, 410):
        return False
    raise_for(response, "who may read it")
    return True


def _host(url: str) -> str:
    """Return a URL's host and port, without any credentials."""
    return urlsplit(url).netloc.rpartition("@")[2]


def _own_words(response: requests.Response) -> str:
    """Return the text of a reply's body without its markup, and without the status that a server's page repeats."""
    text = re.sub(r"(?s)<(style|script)\b.*?(</\1>|$)|<[^>]*(>|$)", " ", redact(response.text[:20_000]))
    words = " ".join(html.unescape(text).split())
    return " ".join(words.replace(" ".join(f"{response.status_code} {response.reason}".split()), " ").split())


def describe_response(response: requests.Response) -> str:
    """Return a summary of a response for an error message: the host, the status, and the server's explanation once."""
    status = f"{_host(response.url)} answered {response.status_code} {response.reason}"
    words = _own_words(response)
    # PyPI explains itself in the status line, and its page only repeats that.
    is_explained = len(response.reason or "") > _LONGEST_PHRASE and " ".join(response.reason.split()) in words
    return f'{status}: "{words[:1000]}"' if words and not is_explained else status


def _retry_after(response: requests.Response) -> float:
    """Return the seconds that a response's Retry-After header asks to wait, or 0."""
    try:
        return Retry().parse_retry_after(response.headers.get("retry-after", "0"))
    except InvalidHeader:
        return 0


def _seconds_until_reset(response: requests.Response) -> float:
    """Return how long a used-up rate limit lasts, going by GitHub's headers, or 0."""
    reset = response.headers.get("x-ratelimit-reset", "")
    is_used_up = response.headers.get("x-ratelimit-remaining") == "0" and reset.isdigit()
    return max(int(reset) - time.time(), 1) if is_used_up else 0


def raise_for(response: requests.Response, credentials: str) -> None:
    """Raise PublishError if a response is an error, a redirect or a sign-in page.

    The error is a TransientError if a retry may help. Its message can tell the user to check `credentials`, which says
    where this destination's credentials come from.
    """
    status = response.status_code
    if response.is_redirect:
        target = response.headers["location"]
        raise PublishError(
            f"{describe_response(response)}. It sends us to {target}: use the new address, or check {credentials}"
        )
    # GitHub answers 403 when a rate limit is reached.
    is_rate_limit = status == 403 and ("retry-after" in response.headers or _seconds_until_reset(response) > 0)
    if status in _TURNED_AWAY or status >= 500 or is_rate_limit:
        arrived = status >= 500 and status not in _TURNED_AWAY
        pause = _retry_after(response) or _seconds_until_reset(response)
        raise TransientError(describe_response(response), may_have_arrived=arrived, retry_after=pause)
    if status in (401, 403):
        raise PublishError(
            f"{describe_response(response)}. Either the credentials are wrong, or they do not allow this. "
            f"Check {credentials}"
        )
    if status >= 300:
        raise (RefusedError if status in (400, 413, 415, 422) else PublishError)(describe_response(response))
    if "html" in response.headers.get("content-type", "") and _PASSWORD_FIELD.search(response.text):
        raise PublishError(
            f"{describe_response(response)}. That is a sign-in page: check the address, and {credentials}"
        )


def raise_unless_accepted(response: requests.Response, credentials: str) -> None:
    """Raise PublishError unless the response shows that an upload was accepted.

    An index accepts an upload with a word, with nothing, or as PyPI does with a page that only repeats the status. Any
    other page may come from a proxy in front of it, and raises DoubtfulReplyError.
    """
    if response.status_code == HTTPStatus.SEE_OTHER:
        raise DoubtfulReplyError(f"{describe_response(response)}. Check the address, and {credentials}")
    raise_for(response, credentials)
    if _WEB_PAGE.search(response.text) and set(_own_words(response).split()) - {"200", "OK"}:
        raise DoubtfulReplyError(f"{describe_response(response)}. That is a web page, not an index's reply")


def refuse_to_replace(destination: Destination, upload: Upload) -> None:
    """Raise DuplicateError if a server has got a file of this name since preflight.

    Some servers, such as a volatile devpi index, silently replace a file when it is uploaded again.
    """
    try:
        is_absent = destination.presence([upload])[upload] == Presence.ABSENT
    except TransientError as error:
        # The read was retried already, and nothing has been sent.
        raise PublishError(str(error)) from None
    if not is_absent:
        raise DuplicateError(f"{destination.address} has that file already")
