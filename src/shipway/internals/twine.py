"""All that shipway asks of twine's internals: its repositories, its credentials, its check and its upload.

twine is slow to import, so each function imports what it needs.
"""

from __future__ import annotations

import io
import logging
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from shipway.errors import PublishError, UsageError

if TYPE_CHECKING:
    import requests
    from twine.package import PackageFile


def known_repositories() -> dict[str, str]:
    from twine.utils import DEFAULT_REPOSITORY, TEST_REPOSITORY

    return {"pypi": DEFAULT_REPOSITORY, "testpypi": TEST_REPOSITORY}


def package_of(file: Path) -> PackageFile:
    """Return a file as twine sends it, with the attestations and the signature that lie beside it."""
    from twine.exceptions import TwineException
    from twine.package import PackageFile

    beside = [other for other in sorted(file.parent.iterdir()) if other.name.startswith(f"{file.name}.")]
    try:
        package = PackageFile.from_filename(str(file), None)
        if attestations := [str(other) for other in beside if other.suffix == ".attestation"]:
            package.add_attestations(attestations)
        for signature in (other for other in beside if other.name == f"{file.name}.asc"):
            package.add_gpg_signature(str(signature), signature.name)
    except TwineException as error:
        raise PublishError(f"{file.name}: twine refuses it: {error}") from None
    return package


def check(file: Path) -> None:
    """Raise PublishError unless twine can read a package, and its description renders as `twine check` demands."""
    from twine.commands.check import _check_file, _WarningStream

    package_of(file)
    if not _check_file(str(file), errors := _WarningStream())[1]:
        raise PublishError(f"{file.name}: its description would not be rendered: {errors}")


class Uploader:
    """twine, set up for one repository, which is a name that twine knows or an upload URL."""

    def __init__(self, repository: str, username: str | None, password: str | None) -> None:
        from twine.exceptions import TwineException
        from twine.settings import Settings

        try:
            self._settings = Settings(
                username=username,
                password=password,
                non_interactive=True,
                cacert=os.environ.get("TWINE_CERT"),
                repository_name=repository,
                repository_url=repository if "://" in repository else None,
                disable_progress_bar=not sys.stderr.isatty(),
            )
        except (TwineException, KeyError) as error:
            cause = str(error).splitlines()[0]
            raise UsageError(f'twine does not know the repository "{repository}": {cause}') from None
        logging.getLogger("twine").setLevel(logging.CRITICAL)
        self.stated_url = self.url = str(self._settings.repository_config["repository"])
        if (parts := urlsplit(self.url)).password:
            # twine takes credentials from an address on its command line, and not from one in .pypirc.
            self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
            own = {"username": unquote(parts.username or ""), "password": unquote(parts.password)}
            self._settings.repository_config.update(own, repository=self.url)
        self.stated_password = self._settings.repository_config.get("password")
        """The password in .pypirc, which is known without asking a keyring or a server."""

    def credentials(self) -> tuple[str, str]:
        """Return the name and password that twine finds, or raise LookupError with twine's reason."""
        from requests import RequestException
        from twine.exceptions import TwineException

        try:
            return self._settings.username or "", self._settings.password or ""
        except (TwineException, RequestException) as error:
            raise LookupError(str(error)) from None

    def connect(self, is_pypi: bool) -> requests.Session:
        self._repository = self._settings.create_repository()
        if is_pypi:
            # twine's authenticator renews the short-lived token of trusted publishing.
            self._repository.session.auth = self._settings.auth.authenticator
        return self._repository.session

    @property
    def is_trusted(self) -> bool:
        """Return whether uploads authenticate through PyPI's trusted publishing."""
        from twine.auth import TrustedPublishingAuthenticator

        return isinstance(self._repository.session.auth, TrustedPublishingAuthenticator)

    def upload(self, file: Path) -> requests.Response:
        # twine prints to standard output, which is kept for the result.
        with redirect_stdout(sys.stderr if sys.stderr.isatty() else io.StringIO()):
            return self._repository.upload(package_of(file), max_redirects=1)
