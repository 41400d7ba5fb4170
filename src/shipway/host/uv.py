"""Run uv, with the user's indexes or with one index alone."""

import json
import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shipway import files
from shipway.child_environment import child_environment, for_a_strangers_build
from shipway.errors import BuildError
from shipway.host import cache, package_index
from shipway.host.processes import Command, Log
from shipway.pipeline.pins import Pin
from shipway.pipeline.pythons import Interpreter
from shipway.secrets import shown_address

Options = Sequence[str | Path]
# These would put other packages into the environment, or the packages into another one.
_LEFT_OUT = ("UV_SYSTEM_PYTHON", "UV_REQUIRE_HASHES", "UV_RESOLUTION")
_INDEX_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
# A requirement can lie in a private git repository.
_FOR_GIT = ("GIT_CONFIG_*", "SSH_AUTH_SOCK")
# The keyring's plug-ins for cloud registries read these.
_FOR_THE_KEYRING = ("AWS_*", "GOOGLE_*", "AZURE_*", "*ARTIFACTS_*", "VSS_NUGET_*", "KEYRING_*")


@dataclass(frozen=True)
class Uv:
    """A runner of uv commands, with shipway's download cache and the user's pip settings."""

    folder: Path
    """The working directory for uv. It must be one from which uv finds no project's own settings."""
    log: Log
    stated: package_index.Stated = ()
    """The PIP_* variables that the pipeline sets."""

    def run(self, *arguments: str | Path, variables: Mapping[str, str]) -> None:
        """Run uv with shipway's download cache, and with `variables` in place of the user's UV_* variables.

        An sdist that uv builds sees no credential, no UV_* variable and not the user's home folder.
        """
        passed = [*_FOR_GIT, *(_FOR_THE_KEYRING if variables.get("UV_KEYRING_PROVIDER") else ())]
        given = {name: value for name, value in child_environment(passed=passed).items() if not name.startswith("UV_")}
        # A hard link would let a package that edits its own files change the cached ones.
        own = {"UV_CACHE_DIR": os.fspath(cache.root() / "downloads"), "UV_LINK_MODE": "copy"}
        chosen = {name: value for name, value in (given | own | dict(variables)).items() if name not in _LEFT_OUT}
        with tempfile.TemporaryDirectory(prefix="shipway-uv-", ignore_cleanup_errors=True) as scratch:
            chosen["PYTHONPATH"] = scratch
            _write_hook(Path(scratch), chosen)
            self.start(["--no-python-downloads", "--no-progress", *arguments], chosen)

    def start(self, arguments: Command, variables: Mapping[str, str]) -> None:
        # The job that publishes loads this module, and has no uv.
        from uv import find_uv_bin

        self.log.run([find_uv_bin(), *arguments], self.folder, variables)

    def address_of(self, file: Path) -> str:
        return file.as_uri()

    def create_environment(self, folder: Path, python: Interpreter) -> None:
        """Create a virtual environment without pip, which still works if its folder is renamed."""
        options = ["--no-project", "--no-config", "--relocatable", "--allow-existing"]
        self.run("venv", *options, "--python", python.executable, folder, variables={})

    def install(self, *options: str | Path, requirements: Collection[str] = (), for_a_backend: bool = False) -> None:
        variables = package_index.uv_variables(self.stated) | {"UV_LINK_MODE": "copy"}
        settings = package_index.uv_options(self.stated, for_a_backend)
        with tempfile.TemporaryDirectory(prefix="shipway-uv-") as scratch:
            # The requirements go into a file, so that a password in a URL does not show in the process list.
            files.write_text(listed := Path(scratch, "requirements.txt"), "\n".join(requirements))
            self.run("pip", "install", *settings, *options, "--requirements", listed, variables=variables)

    def install_pinned(self, pin: Pin, place: Options) -> None:
        """Install a `build-against` dependency, from its own index if it has one, and the packages that it needs.

        `place` holds uv's options for where to install. The files can be gigabytes, so they are hard links into the
        cache.
        """
        usual = package_index.uv_variables(self.stated) | {"UV_LINK_MODE": "hardlink"}
        options = [*package_index.uv_options(self.stated), f"--refresh-package={pin.name}"]
        try:
            if pin.index:
                own = _variables_for(pin.index)
                # Only its own index is asked for the dependency, so that no other index can supply one of that name.
                alone = {name: value for name, value in usual.items() if name not in _INDEX_VARIABLES} | own
                only = ["--no-deps", "--no-config", f"--refresh-package={pin.name}"]
                only += ["--no-index"] if "UV_FIND_LINKS" in own else []
                self.run("pip", "install", *place, *only, pin.requirement, variables=alone)
                usual, options = _with_index(usual, own, options)
            self.run("pip", "install", *place, *options, pin.requirement, variables=usual)
        except BuildError as error:
            source = f" from {shown_address(pin.index)}" if pin.index else ""
            raise BuildError(
                f'{pin.requirement}, under "build-against", could not be installed{source}: {error}'
            ) from error


def _write_hook(folder: Path, for_uv: Mapping[str, str]) -> None:
    allowed = for_a_strangers_build(folder)
    # uv puts the build's own environment first on PATH.
    changed = (name for name in {*for_uv, *allowed} - {"PATH"} if for_uv.get(name) != allowed.get(name))
    files.write_text(folder / "changes.json", json.dumps({name: allowed.get(name) for name in changed}))
    files.copy(Path(__file__).with_name("templates") / "sitecustomize.py", folder / "sitecustomize.py")


def _variables_for(index: str) -> dict[str, str]:
    folder = package_index.local_path(index)
    return {"UV_FIND_LINKS": index} if folder and any(folder.glob("*.whl")) else {"UV_DEFAULT_INDEX": index}


def _with_index(usual: dict[str, str], own: dict[str, str], options: list[str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables and options with which a dependency's own index is asked beside the user's."""
    if links := own.get("UV_FIND_LINKS"):
        return usual | {"UV_FIND_LINKS": ",".join(filter(None, [links, usual.get("UV_FIND_LINKS")]))}, options
    if "--no-index" in options:
        kept = {name: value for name, value in usual.items() if name == "UV_FIND_LINKS" or name not in _INDEX_VARIABLES}
        return kept | own, [option for option in options if option != "--no-index"]
    return usual | {"UV_INDEX": f"{own['UV_DEFAULT_INDEX']} {usual.get('UV_INDEX', '')}".strip()}, options
