"""What each accelerator needs of a machine: its toolkit here, in a container and in CI, and a GPU for tests."""

from shipway.registries import TOOLKITS
from shipway.toolkits.toolkit import Toolkit


class _NothingToInstall(Toolkit):
    pass


def toolkit_for(accelerator: str | None) -> Toolkit:
    return TOOLKITS.get(str(accelerator)) if accelerator in TOOLKITS.names else _NothingToInstall()
