"""The GitHub release of a tag. It is a draft until it has every asset, so that a rerun can complete it."""

import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from shipway import files, secrets
from shipway.errors import PublishError
from shipway.host.progress import Say
from shipway.publish.web import TIMEOUT, download, raise_for, session_for, with_retries

_TOKENS = ("SHIPWAY_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
_PAGE = 50
Json = dict[str, Any]


class GitHubRelease:
    def __init__(self, tag: str, say: Say) -> None:
        """A runner sets the address and the repository. There is no default."""
        api, repository = (os.environ.get(name, "").strip() for name in ("GITHUB_API_URL", "GITHUB_REPOSITORY"))
        token = next(filter(None, (os.environ.get(name, "").strip() for name in _TOKENS)), "")
        if not (api and repository and token):
            raise PublishError(
                f"nothing was uploaded, because the GitHub release needs GITHUB_API_URL, GITHUB_REPOSITORY and "
                f"{_TOKENS[0]}. To leave it for later, give --only uploads --only static-indexes to `shipway publish`"
            )
        secrets.remember(token)
        secrets.check_sendable(token, _TOKENS[0])
        self._tag, self._say, self._base = tag, say, f"{api.rstrip('/')}/repos/{repository}/releases"
        self._headers = {"Authorization": f"token {token}", "Accept": "application/vnd.github+json"}
        self._session = session_for(api)

    def _call(self, method: str, url: str, file: Path | None = None, **options: Any) -> Any:
        with ExitStack() as stack:
            headers = self._headers | ({"Content-Type": "application/octet-stream"} if file else {})
            data = stack.enter_context(file.open("rb")) if file else None
            response = self._session.request(method, url, data=data, headers=headers, timeout=TIMEOUT, **options)
        raise_for(response, _TOKENS[0])
        return response.json() if response.content else None

    def _all(self, url: str) -> Iterator[Json]:
        page, earlier = 1, None
        while (found := self._call("GET", url, params={"per_page": _PAGE, "page": page})) and found != earlier:
            yield from found
            page, earlier = page + 1, found

    def _own(self) -> Json | None:
        # Only the list has drafts.
        return next((release for release in self._all(self._base) if release["tag_name"] == self._tag), None)

    def _assets(self, release: Json | None) -> dict[str, Json]:
        return {asset["name"]: asset for asset in self._all(f"{self._base}/{release['id']}/assets")} if release else {}

    def _download(self, asset: Json, file: Path) -> None:
        url = asset.get("url") or asset["browser_download_url"]
        if not download(url, file, self._say, self._headers | {"Accept": "application/octet-stream"}):
            raise PublishError(f"the release lists {asset['name']}, and does not serve it")

    def _holds(self, asset: Json, file: Path) -> bool:
        if digest := asset.get("digest"):
            return bool(digest == f"sha256:{files.sha256(file)}")
        with tempfile.TemporaryDirectory() as scratch:
            self._download(asset, Path(scratch, "asset"))
            return files.sha256(Path(scratch, "asset")) == files.sha256(file)

    def conflicts(self, assets: Mapping[str, Path]) -> list[str]:
        present = with_retries(lambda: self._assets(self._own()), "reading the releases", self._say)
        return [
            f"conflict: the GitHub release {self._tag} already has {name}, with other bytes"
            for name, file in assets.items()
            if name in present and _is_whole(present[name]) and not self._holds(present[name], file)
        ]

    def earlier_tags(self) -> list[str]:
        releases = with_retries(lambda: list(self._all(self._base)), "reading the releases", self._say)
        return [release["tag_name"] for release in releases if not release["draft"]]

    def fetch(self, tag: str, suffixes: tuple[str, ...], folder: Path) -> None:
        def assets() -> dict[str, Json]:
            return self._assets(next(release for release in self._all(self._base) if release["tag_name"] == tag))

        for name, asset in with_retries(assets, f"reading the release {tag}", self._say).items():
            if name.endswith(suffixes) and Path(name).name == name:
                self._download(asset, folder / name)

    def complete(self, assets: Mapping[str, Path], changing: Collection[str], described: Json) -> str:
        """Returns its address. The assets named in `changing` differ from run to run, and any copy will do."""

        def attempt() -> str:
            # Each attempt starts from what is there, as a request that got no reply may have been carried out.
            draft = described | {"tag_name": self._tag, "draft": True, "generate_release_notes": True}
            release = self._own() or self._call("POST", self._base, json=draft)
            present = self._assets(release)
            for name, file in assets.items():
                if name in present and not _is_whole(present[name]):
                    self._call("DELETE", present.pop(name)["url"])
                if name not in present:
                    self._say(f"adding {name} to the release {self._tag}")
                    self._call("POST", release["upload_url"].partition("{")[0], file, params={"name": name})
            present = self._assets(release)
            for name, file in assets.items():
                if name not in present or not (name in changing or self._holds(present[name], file)):
                    raise PublishError(f"the release {self._tag} does not show {name} with our bytes")
            if release["draft"]:
                release = self._call("PATCH", f"{self._base}/{release['id']}", json={"draft": False})
            return str(release["html_url"])

        return with_retries(attempt, f"completing the release {self._tag}", self._say)


def _is_whole(asset: Json) -> bool:
    """An upload that broke off leaves its name behind."""
    return bool(asset.get("state", "uploaded") == "uploaded")
