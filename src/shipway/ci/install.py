"""Where a runner gets shipway. It is on no index, so anybody could upload a package under its name."""

import json
import re
from contextlib import suppress
from importlib.metadata import distribution

from shipway.ci.placement import place
from shipway.errors import ToolError, UsageError
from shipway.pipeline.addresses import folder_named
from shipway.pipeline.loading import Pipeline
from shipway.secrets import hide_in_addresses
from shipway.sources.history import git, top_folder

BY_NAME = re.compile(r"\s*shipway\s*(\[.*?\])?\s*($|[=<>!~;(])", re.I)
_REQUIREMENTS_FILE = re.compile(r"\s*(-r|--requirem|--group)")
_PATH_OR_URL = re.compile(r"^\.|[/\\]|\w\+\w+@|\.(whl|zip|tar\.gz)\b")
_LOCAL = re.compile(r"(^|@|^-e|^--editable=)\s*((\w+\+)?file:|[/\\~]|[a-z]:[/\\]|\.\.([/\\]|$))", re.I)
_LOOPBACK = re.compile(r"://([^/]*@)?(localhost|127\.[\d.]+|\[::1\])[:/]", re.I)


def require_install(pipeline: Pipeline, provider: str) -> None:
    """Raise UsageError unless `ci.install` has a path or URL that the runners can reach, and no secret or bare name."""
    entries = pipeline.release.settings.ci.install or ()
    if any(hide_in_addresses(entry) != entry for entry in entries):
        raise UsageError(
            f'{pipeline.file}: "ci.install" holds a secret, which the workflow would hold too. '
            'Let a step or a variable under "ci.jobs.all" give it to git or pip'
        )
    local = next((entry for entry in entries if _LOCAL.search(entry) or _LOOPBACK.search(entry)), None)
    runners = [place(cell, provider).hosted for cell in pipeline.plan.cells if cell.traits.builds_code]
    if any(map(BY_NAME.match, entries)) or not any(map(_PATH_OR_URL.search, entries)):
        fault = "shipway is on no index, so installing it by name would run whatever a stranger uploads there"
    elif any(map(_REQUIREMENTS_FILE.match, entries)):
        fault = '"ci.install" names a list of requirements, which could take shipway from an index'
    elif local and (any(runners) or not runners):
        fault = f'a hosted runner cannot reach "{local}"'
    else:
        return
    raise UsageError(
        f"{pipeline.file}: {fault}. Give the URL of shipway's repository and a whole commit hash, or a path in yours:\n"
        f'  ci:\n    install: "{own_source() or "shipway @ git+URL@COMMIT"}"'
    )


def own_source() -> str | None:
    """Return the requirement that pins the running shipway to a commit on a server, or None if that is not known."""
    origin = json.loads(distribution("shipway").read_text("direct_url.json") or "{}")
    address = origin.get("url", "")
    commit = origin.get("vcs_info", {}).get("commit_id")
    if "dir_info" in origin:
        folder = folder_named(address).resolve()
        with suppress(ToolError):
            # A runner can fetch only a commit that was pushed.
            if top_folder(folder) == folder and git(folder, "branch", "-r", "--contains", "HEAD", "--list", "origin/*"):
                address = git(folder, "config", "remote.origin.url").strip()
                commit = git(folder, "rev-parse", "HEAD").strip()
    # Credentials are left out. A runner has no SSH key, so it gets the same path over HTTPS.
    address = re.sub(r"^(?:ssh://([^/:]+)(?::\d+)?/|([^/:]{2,}):(?!//)/?)", r"https://\1\2/", address)
    found = re.fullmatch(r"(https?://)(?:[^/]*@)?([\w.:-]+/[\w./~%+-]+)(?:\?.*)?", address)
    if not (found and commit) or "subdirectory" in origin or _LOOPBACK.search(address):
        return None
    return f"shipway @ git+{found[1]}{found[2]}@{commit}"
