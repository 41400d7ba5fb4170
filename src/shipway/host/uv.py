"""Run uv, with the user's indexes or with one index alone."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from shipway.errors import BuildError
from shipway.host import cache, package_index
from shipway.host.processes import Log
from shipway.pipeline.pins import Pin
from shipway.secrets import environment_for_helpers, shown_address

Options = Sequence[str | Path]
# These would put other packages into the environment, or the packages into another one.
_LEFT_OUT = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "UV_SYSTEM_PYTHON", "UV_REQUIRE_HASHES", "UV_RESOLUTION")
_INDEX_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")


@dataclass(frozen=True)
class Uv:
    """A runner of uv commands, with shipway's download cache and the user's pip settings."""

    folder: Path
    """The working directory for uv. It must be one from which uv finds no project's own settings."""
    log: Log
    stated: package_index.Stated = ()
    """The PIP_* variables that the pipeline sets."""

    def run(self, *arguments: str | Path, variables: Mapping[str, str]) -> None:
        """Run uv with shipway's download cache, and with `variables` in place of the user's UV_* variables."""
        given = {name: value for name, value in environment_for_helpers().items() if not name.startswith("UV_")}
        # A hard link would let a package that edits its own files change the cached ones.
        own = {"UV_CACHE_DIR": os.fspath(cache.root() / "downloads"), "UV_LINK_MODE": "copy"}
        chosen = {name: value for name, value in (given | own | dict(variables)).items() if name not in _LEFT_OUT}
        self.log.run([find_uv_bin(), "--no-python-downloads", "--no-progress", *arguments], self.folder, chosen)

    def install(self, *options: str | Path) -> None:
        """Run `uv pip install` with these options, against the user's indexes."""
        variables = package_index.uv_variables(self.stated) | {"UV_LINK_MODE": "copy"}
        self.run("pip", "install", *package_index.uv_options(self.stated), *options, variables=variables)

    def install_pinned(self, pin: Pin, place: Options) -> None:
        """Install a `build-against` dependency, from its own index if it has one, and the packages that it needs.

        `place` holds uv's options for where to install. The files can be gigabytes, so they are hard links into the
        cache.
        """
        usual = package_index.uv_variables(self.stated) | {"UV_LINK_MODE": "hardlink"}
        options = package_index.uv_options(self.stated)
        try:
            if pin.index:
                own = _variables_for(pin.index)
                # Only its own index is asked for the dependency, so that no other index can supply one of that name.
                alone = {name: value for name, value in usual.items() if name not in _INDEX_VARIABLES} | own
                only = ["--no-deps", "--no-config", *(["--no-index"] if "UV_FIND_LINKS" in own else [])]
                self.run("pip", "install", *place, *only, pin.requirement, variables=alone)
                usual, options = _with_index(usual, own, options)
            self.run("pip", "install", *place, *options, pin.requirement, variables=usual)
        except BuildError as error:
            source = f" from {shown_address(pin.index)}" if pin.index else ""
            raise BuildError(
                f'{pin.requirement}, under "build-against", could not be installed{source}: {error}'
            ) from error


def _variables_for(index: str) -> dict[str, str]:
    """Return the variable that points uv at an index: UV_FIND_LINKS for a folder of wheels, else UV_DEFAULT_INDEX."""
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
