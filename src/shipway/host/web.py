"""Talk to indexes and feeds: downloads, retries, and reading a refusal."""

import html
import ipaddress
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from requests.exceptions import ChunkedEncodingError, ContentDecodingError
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from shipway.errors import PublishError
from shipway.files import sha256, with_path_in_errors
from shipway.secrets import redact, shown_address
from shipway.terminal import say

T = TypeVar("T")
TIMEOUT = (15, 300)
_ATTEMPTS = 5
_LONGEST_PAUSE = 300
_HEARTBEAT = 10
_LONGEST_PHRASE = max(len(status.phrase) for status in HTTPStatus)
# These statuses say that the request was not acted on.
_TURNED_AWAY = (408, 429, 503)
_PASSWORD_FIELD = re.compile(r"<input\b[^<>]*type=\W?password", re.I)


class TransientError(PublishError):
    """A network or server failure that may well go away when the request is repeated."""

    def __init__(self, cause: str, *, may_have_arrived: bool = True, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.may_have_arrived = may_have_arrived
        self.retry_after = retry_after


class UnreachableError(PublishError):
    """A transient failure has outlasted the retries."""


class RefusedError(PublishError):
    """A server has turned a file down for what it is, so sending it again gives the same answer."""


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def same_server(one: str, other: str) -> bool:
    return (urlsplit(one).scheme, _host(one)) == (urlsplit(other).scheme, _host(other))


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
def _heartbeat(what: str) -> Iterator[None]:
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


def with_retries(action: Callable[[], T], what: str) -> T:
    """Call `action` and return its result, retrying with growing pauses after a transient network or server error.

    The phrase `what` completes the message "still ...", which is printed while an action takes long.
    """
    attempt = 1
    while True:
        try:
            with _heartbeat(what), as_publish_errors():
                return action()
        except TransientError as error:
            if error.retry_after > _LONGEST_PAUSE:
                raise UnreachableError(f"{error}, and asks for a pause of {error.retry_after:.0f} s") from None
            if attempt == _ATTEMPTS:
                raise UnreachableError(f"{error}, {_ATTEMPTS} times over") from None
            pause = max(2**attempt / 4, error.retry_after)
            say(f"{error}; trying again in {pause:.3g} s")
            time.sleep(pause)
            attempt += 1


def session_for(url: str) -> requests.Session:
    """Return a new session for a URL. For plain HTTP on loopback, it ignores the environment's proxies and .netrc."""
    session = requests.Session()
    session.trust_env = not (is_loopback(url) and url.startswith("http:"))
    return session


@dataclass(frozen=True)
class WebClient:
    """Reads pages and files from servers, with retries. Any failure other than an absence raises PublishError."""

    options_for: Callable[[str], Mapping[str, Any]] = lambda _: {}
    """It gives the arguments of `requests.get` for a URL, such as `auth`. A redirect elsewhere gets no credentials."""
    credentials: str = "who may read it"
    """What the user should check if a server refuses."""
    is_a_challenge: Callable[[requests.Response], bool] = lambda _: False
    """It tells whether a reply asks for credentials that `options_for` now gives, so that the request is repeated."""

    def page(self, url: str, accept: str, from_any_server: bool) -> requests.Response:
        """Return the response for a page, which is a 404 or a 410 if there is none.

        Unless `from_any_server`, a redirect to another server is returned too. That is how an index falls back on
        another one, for a project that it does not have.
        """
        headers = {"Accept": accept, "Cache-Control": "max-age=0"}

        def get() -> requests.Response:
            response = self._get(url, headers, allow_redirects=from_any_server)
            target = urljoin(url, response.headers.get("location", ""))
            if response.is_redirect and same_server(target, url):
                response = self._get(target, headers)
            if not response.is_redirect:
                self._is_there(response)
            return response

        return with_retries(get, f"reading {shown_address(url)}")

    def download(self, url: str, file: Path | None, headers: Mapping[str, str] | None = None) -> bool:
        def get() -> bool:
            # Some servers would call an sdist's own compression an encoding, which the client then undoes.
            with self._get(url, {"Accept-Encoding": "identity", **(headers or {})}, stream=True) as response:
                if (is_there := self._is_there(response)) and file:
                    with with_path_in_errors(file), file.open("wb") as stream, as_publish_errors():
                        stream.writelines(response.iter_content(1 << 20))
            return is_there

        return with_retries(get, f"reading {shown_address(url)}")

    def is_served(self, url: str) -> bool:
        """Return whether a link leads to a file. Many servers refuse HEAD, so this reads the headers of a GET."""
        return self.download(url, None)

    def sha256_at(self, url: str) -> str | None:
        with tempfile.TemporaryDirectory() as scratch:
            return sha256(Path(scratch, "file")) if self.download(url, Path(scratch, "file")) else None

    def _get(self, url: str, headers: Mapping[str, str], **options: Any) -> requests.Response:
        response = session_for(url).get(url, headers=headers, timeout=TIMEOUT, **self.options_for(url), **options)
        return self._get(url, headers, **options) if self.is_a_challenge(response) else response

    def _is_there(self, response: requests.Response) -> bool:
        if response.status_code in (404, 410):
            return False
        raise_for(response, self.credentials)
        return True


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def own_words(response: requests.Response) -> str:
    """Return the text of a reply's body without its markup, and without the status that a server's page repeats."""
    text = re.sub(r"(?s)<(style|script)\b.*?(</\1>|$)|<[^>]*(>|$)", " ", redact(response.text[:20_000]))
    words = " ".join(html.unescape(text).split())
    return " ".join(words.replace(" ".join(f"{response.status_code} {response.reason}".split()), " ").split())


def describe_response(response: requests.Response) -> str:
    """Return a summary of a response for an error message: the host, the status, and the server's explanation once."""
    status = f"{_host(response.url)} answered {response.status_code} {response.reason}"
    words = own_words(response)
    # PyPI explains itself in the status line, and its page only repeats that.
    is_explained = len(response.reason or "") > _LONGEST_PHRASE and " ".join(response.reason.split()) in words
    return f'{status}: "{words[:1000]}"' if words and not is_explained else status


def _retry_after(response: requests.Response) -> float:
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
