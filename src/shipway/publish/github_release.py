"""The GitHub release of a tag. It is a draft until it has every asset, so that a rerun can complete it."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import quote

from shipway import files, secrets
from shipway.errors import PublishError
from shipway.host.web import TIMEOUT, WebClient, raise_for, session_for, with_retries
from shipway.terminal import say
from shipway.wording import some

_TOKENS = ("SHIPWAY_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
_PAGE = 50
_YANKED_TITLE = "[YANKED] "
# The notice remembers whether the release was a pre-release, so that undoing a yank can restore that.
_YANKED_NOTICE = re.compile(
    r"<!-- shipway: yanked, prerelease=(\w+) -->.*?<!-- shipway: end -->(\r?\n){0,2}", re.DOTALL
)
Json = dict[str, Any]


class MissingCredentialsError(PublishError):
    """The environment does not say which repository to use, or has no token for it."""


def api_url() -> str:
    """Return the address of GitHub's API, which a runner sets. There is no default."""
    return os.environ.get("GITHUB_API_URL", "").strip()


class GitHubRelease:
    def __init__(self, tag: str) -> None:
        """Set up the API client from the environment, without contacting GitHub.

        Raise MissingCredentialsError unless the environment has the API's address, the repository and a token.
        """
        self.repository = os.environ.get("GITHUB_REPOSITORY", "").strip()
        token = next(filter(None, (os.environ.get(name, "").strip() for name in _TOKENS)), "")
        if not (api_url() and self.repository and token):
            raise MissingCredentialsError(
                f"the GitHub release needs GITHUB_API_URL, GITHUB_REPOSITORY and {_TOKENS[0]}"
            )
        secrets.remember(token)
        secrets.check_sendable(token, _TOKENS[0])
        self._tag = tag
        self._repository_url = f"{api_url().rstrip('/')}/repos/{self.repository}"
        self._base = f"{self._repository_url}/releases"
        self._headers = {"Authorization": f"token {token}", "Accept": "application/vnd.github+json"}
        self._session = session_for(api_url())

    def _call(self, method: str, url: str, file: Path | None = None, **options: Any) -> Any:
        """Send a request to GitHub's API, with `file` as its body if one is given, and return the reply's JSON.

        A request that does no harm if it arrives twice is retried.
        """

        def send() -> Any:
            headers = self._headers | ({"Content-Type": "application/octet-stream"} if file else {})
            with file.open("rb") if file else nullcontext() as data:
                response = self._session.request(method, url, data=data, headers=headers, timeout=TIMEOUT, **options)
            raise_for(response, _TOKENS[0])
            return response.json() if response.content else None

        return with_retries(send, f"waiting for {url}") if method in ("GET", "PATCH") else send()

    def _paginated(self, url: str) -> Iterator[Json]:
        page, earlier = 1, None
        while (found := self._call("GET", url, params={"per_page": _PAGE, "page": page})) and found != earlier:
            yield from found
            page, earlier = page + 1, found

    def _find_release(self) -> Json | None:
        """Return the release of this tag, even if it is a draft, or None if there is none."""
        # GitHub shows drafts only in the list of all releases.
        return next((release for release in self._paginated(self._base) if release["tag_name"] == self._tag), None)

    def _assets(self, release: Json | None) -> dict[str, Json]:
        return (
            {asset["name"]: asset for asset in self._paginated(f"{self._base}/{release['id']}/assets")}
            if release
            else {}
        )

    def _download(self, asset: Json, file: Path) -> None:
        url = asset.get("url") or asset["browser_download_url"]
        if not WebClient().download(url, file, self._headers | {"Accept": "application/octet-stream"}):
            raise PublishError(f"the release lists {asset['name']}, and does not serve it")

    def _holds(self, asset: Json, file: Path) -> bool:
        """Return whether an asset has the same bytes as a local file. It is downloaded if GitHub states no digest."""
        if digest := asset.get("digest"):
            return bool(digest == f"sha256:{files.sha256(file)}")
        with tempfile.TemporaryDirectory() as scratch:
            self._download(asset, Path(scratch, "asset"))
            return files.sha256(Path(scratch, "asset")) == files.sha256(file)

    def _tag_exists(self) -> bool:
        url = f"{self._repository_url}/git/refs/tags/{quote(self._tag)}"
        response = self._session.get(url, headers=self._headers, timeout=TIMEOUT)
        if response.status_code in (404, 409):
            return False
        raise_for(response, _TOKENS[0])
        # The answer is a list where several tags start with this name.
        found = response.json()
        return any(ref["ref"] == f"refs/tags/{self._tag}" for ref in (found if isinstance(found, list) else [found]))

    def assets_it_cannot_get(self, names: Collection[str]) -> list[str]:
        """Return those of the named assets that the release lacks and can never get, because it is immutable."""
        release = self._find_release()
        return sorted(set(names) - self._assets(release).keys()) if _is_immutable(release) else []

    def conflicts(self, assets: Mapping[str, Path]) -> list[str]:
        """Return a message for each asset that the release already has with other bytes."""
        present = self._assets(self._find_release())
        return [
            f"conflict: the GitHub release {self._tag} already has {name}, with other bytes"
            for name, file in assets.items()
            if name in present and _is_fully_uploaded(present[name]) and not self._holds(present[name], file)
        ]

    def earlier_tags(self) -> list[str]:
        return [release["tag_name"] for release in self._paginated(self._base) if not release["draft"]]

    def fetch(self, suffixes: tuple[str, ...], folder: Path) -> None:
        """Download into `folder` those assets whose names end in one of the suffixes."""
        for name, asset in self._assets(self._find_release()).items():
            if name.endswith(suffixes) and Path(name).name == name:
                self._download(asset, folder / name)

    def complete(self, assets: Mapping[str, Path], changing: Collection[str], described: Json) -> str:
        """Create the release if need be, add the assets that it lacks, publish it, and return its web address.

        The assets named in `changing` differ from run to run, so any copy of them will do.
        """

        def attempt() -> str:
            # Each attempt starts from what is there, as a request that got no reply may have been carried out.
            release = self._find_release() or self._create_draft(described)
            if _is_immutable(release):
                if lacking := self.assets_it_cannot_get(assets):
                    say(f"warning: the release {self._tag} is immutable, so it does not get {some(lacking)}")
                return str(release["html_url"])
            self._add_assets(release, assets, changing)
            if release["draft"]:
                release = self._call("PATCH", f"{self._base}/{release['id']}", json={"draft": False})
            return str(release["html_url"])

        return with_retries(attempt, f"completing the release {self._tag}")

    def _create_draft(self, described: Json) -> Json:
        draft = described | {"tag_name": self._tag, "draft": True, "generate_release_notes": True}
        if self._tag_exists():
            # GitHub refuses a workflow's token for a commit whose workflows differ from the default branch's.
            draft.pop("target_commitish", None)
        release: Json = self._call("POST", self._base, json=draft)
        return release

    def _add_assets(self, release: Json, assets: Mapping[str, Path], changing: Collection[str]) -> None:
        """Upload the assets that the release lacks or has only in part, and then check that it has all with our bytes.

        The bytes of those named in `changing` are not compared.
        """
        present = self._assets(release)
        for name, file in assets.items():
            if name in present and not _is_fully_uploaded(present[name]):
                self._call("DELETE", present.pop(name)["url"])
            if name not in present:
                say(f"adding {name} to the release {self._tag}")
                self._call("POST", release["upload_url"].partition("{")[0], file, params={"name": name})
        present = self._assets(release)
        for name, file in assets.items():
            if name not in present or not (name in changing or self._holds(present[name], file)):
                raise PublishError(f"the release {self._tag} does not show {name} with our bytes")

    def add_to_notes(self, lines: list[str]) -> None:
        """Append a block with those of the `pip install` lines that the release's notes lack."""
        release = self._find_release()
        notes = (release.get("body") or "") if release else ""
        if release and (new := [line for line in lines if line not in notes]):
            body = "\n".join([notes, "", "```sh", *new, "```"])
            self._call("PATCH", f"{self._base}/{release['id']}", json={"body": body})

    def yank(self, notice: str | None) -> None:
        """Put a notice in Markdown at the top of the release and mark its title, or undo both if `notice` is None.

        A yanked release also becomes a pre-release, so that GitHub stops calling it the latest.
        """
        if (release := self._find_release()) is None:
            raise PublishError(f"{self.repository} has no release for the tag {self._tag}")
        title = (release.get("name") or self._tag).removeprefix(_YANKED_TITLE)
        body = release.get("body") or ""
        earlier = _YANKED_NOTICE.search(body)
        was_prerelease = earlier[1] == "True" if earlier else bool(release["prerelease"])
        # A server can take an empty text for "no change".
        changes = {"name": title, "body": _YANKED_NOTICE.sub("", body) or " ", "prerelease": was_prerelease}
        if notice is not None:
            marked = f"<!-- shipway: yanked, prerelease={was_prerelease} -->\n{notice}\n\n<!-- shipway: end -->\n\n"
            changes = {"name": _YANKED_TITLE + title, "body": f"{marked}{changes['body']}", "prerelease": True}
        self._call("PATCH", f"{self._base}/{release['id']}", json=changes)


def _is_immutable(release: Json | None) -> bool:
    """Return whether a release is published and immutable, so that it takes no more assets."""
    return bool(release and release.get("immutable") and not release["draft"])


def _is_fully_uploaded(asset: Json) -> bool:
    """Return whether an asset was uploaded completely. An upload that broke off leaves its name behind."""
    return bool(asset.get("state", "uploaded") == "uploaded")
