"""Tell whether a server has accepted an upload, and keep it from replacing a file."""

import re
from http import HTTPStatus

import requests

from shipway.host.web import describe_response, own_words, raise_for
from shipway.publish.destination import Destination, DoubtfulReplyError, DuplicateError, Presence, Upload

_WEB_PAGE = re.compile(r"<(!doctype html|html|form|body)\b", re.I)


def raise_unless_accepted(response: requests.Response, credentials: str) -> None:
    """Raise PublishError unless the response shows that an upload was accepted.

    An index accepts an upload with a word, with nothing, or as PyPI does with a page that only repeats the status. Any
    other page may come from a proxy in front of it, and raises DoubtfulReplyError.
    """
    if response.status_code == HTTPStatus.SEE_OTHER:
        raise DoubtfulReplyError(f"{describe_response(response)}. Check the address, and {credentials}")
    raise_for(response, credentials)
    if _WEB_PAGE.search(response.text) and set(own_words(response).split()) - {"200", "OK"}:
        raise DoubtfulReplyError(f"{describe_response(response)}. That is a web page, not an index's reply")


def refuse_to_replace(destination: Destination, upload: Upload) -> None:
    """Raise DuplicateError if a server has got a file of this name since preflight.

    Some servers, such as a volatile devpi index, silently replace a file when it is uploaded again.
    """
    if destination.presence([upload])[upload] != Presence.ABSENT:
        raise DuplicateError(f"{destination.address} has that file already")
