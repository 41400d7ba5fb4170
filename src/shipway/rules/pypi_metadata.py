"""What PyPI refuses in a METADATA or PKG-INFO file, judged with the libraries that PyPI uses."""

import io
from collections.abc import Collection, Iterator
from email.utils import getaddresses, parseaddr
from functools import cache
from typing import Any

import rfc3986
from email_validator import EmailNotValidError, validate_email
from packaging.metadata import Metadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from trove_classifiers import classifiers, deprecated_classifiers

_BEFORE_LICENCE_FILES = ("1.0", "1.1", "1.2", "2.1", "2.2", "2.3")
_VERSIONS = (*_BEFORE_LICENCE_FILES, "2.4", "2.5")
_LONGEST_SUMMARY = 512
_LONGEST_LABEL = 32
_Fields = dict[str, Any]


def faults(source: bytes, licence_files: Collection[str]) -> Iterator[str]:
    """Yield a cause for each refusal of this metadata. `licence_files` are the paths that License-File may name."""
    raw, unparsed = parse_email(source)
    if (version := raw.get("metadata_version", "")) not in _VERSIONS:
        yield f'PyPI does not take the Metadata-Version "{version}"'
        return
    if version in _BEFORE_LICENCE_FILES:
        # The field was setuptools' own then, and twine does not send it.
        raw.pop("license_files", None)
        unparsed.pop("license-file", None)
    yield from (f'its field "{name}" is unknown, repeated or malformed' for name in sorted(unparsed))
    try:
        Metadata.from_raw(raw)
    except ExceptionGroup as group:
        yield from sorted(f"its metadata is invalid ({' '.join(str(error).split())})" for error in group.exceptions)
    # PyPI drops what is empty, and the placeholder that distutils wrote.
    fields: _Fields = {k: v for k, v in raw.items() if v not in ("", [""], ["UNKNOWN"]) and str(v).strip() != "UNKNOWN"}
    for check in (_text_faults, _address_faults, _requirement_faults, _classifier_faults):
        yield from check(fields)
    for name in fields.get("license_files", ()):
        if name not in licence_files:
            yield f"it lacks {name}, which License-File names"


def _text_faults(fields: _Fields) -> Iterator[str]:
    if (length := len(fields.get("summary", ""))) > _LONGEST_SUMMARY:
        yield f"its summary has {length} characters, and PyPI takes {_LONGEST_SUMMARY}"
    if "license" in fields and "license_expression" in fields:
        yield "it has both License and License-Expression"
    if "dynamic" in map(str.lower, fields.get("dynamic", ())):
        yield "Dynamic names itself"
    markup = fields.get("description_content_type", "text/x-rst").partition(";")[0].strip().lower()
    if text := fields.get("description"):
        if markup == "text/x-rst" and (error := _rendering_error(text)):
            yield f"its description does not render as reStructuredText ({error})"
        elif markup == "text/markdown" and not text.strip(" \t\r\n"):
            yield "its description holds nothing but white space"


@cache
def _rendering_error(text: str) -> str | None:
    """Return why reStructuredText does not render, or None if it does. The wheels of a release share one text."""
    from readme_renderer import rst

    errors = io.StringIO()
    return None if rst.render(text, errors) is not None else errors.getvalue().partition("\n")[0] or "it is empty"


def _address_faults(fields: _Fields) -> Iterator[str]:
    """Yield a cause for each email address, URL and URL label that PyPI does not take."""
    for role in ("author", "maintainer"):
        text = fields.get(f"{role}_email", "")
        try:
            # PyPI's Python finds no address in a list of several, whereas an older one would give the first.
            if (address := parseaddr(text)[1]) and len(getaddresses([text])) == 1:
                validate_email(address, check_deliverability=False)
        except EmailNotValidError as error:
            yield f'the {role}\'s email address "{address}" is invalid ({str(error).rstrip(".")})'
    links = fields.get("project_urls", {})
    for label in links:
        if not label or len(label) > _LONGEST_LABEL:
            yield f'the URL label "{label}" is empty or longer than {_LONGEST_LABEL} characters'
    validator = rfc3986.validators.Validator().require_presence_of("scheme").allow_schemes("http", "https")
    validator.check_validity_of("host", "port", "path", "query")
    for url in (*links.values(), *filter(None, map(fields.get, ("home_page", "download_url")))):
        try:
            validator.validate(rfc3986.uri_reference(url).normalize())
        except rfc3986.exceptions.ValidationError:
            yield f'"{url}" is not a valid URL that starts with https:// or http://'


def _requirement_faults(fields: _Fields) -> Iterator[str]:
    for field in ("requires_dist", "provides_dist", "obsoletes_dist"):
        for text in fields.get(field, ()):
            try:
                is_refused = Requirement(text).url is not None
            except InvalidRequirement:
                # packaging has reported an invalid Requires-Dist already.
                is_refused = field != "requires_dist"
            if is_refused:
                yield f'PyPI does not take the requirement "{text}"'


def _classifier_faults(fields: _Fields) -> Iterator[str]:
    """Yield a cause for each classifier that PyPI refuses because it is deprecated, private or unknown."""
    for classifier in fields.get("classifiers", ()):
        if classifier in deprecated_classifiers:
            yield f'the classifier "{classifier}" is deprecated'
        elif classifier.startswith("Private ::"):
            yield f'the classifier "{classifier}" keeps it off PyPI'
        elif classifier not in classifiers:
            yield f'PyPI has no classifier "{classifier}" (if it is a new one, upgrade trove-classifiers)'
