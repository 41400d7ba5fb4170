"""What each accelerator needs of a machine: its toolkit here, in a container and in CI, and a GPU for tests."""

from shipway.registries import TOOLKITS
from shipway.toolkits.toolkit import Toolkit


class _NothingToInstall(Toolkit):
    """The toolkit of an accelerator that needs nothing installed, and of a build without an accelerator."""

    pass


def toolkit_for(accelerator: str | None) -> Toolkit:
    """Return the toolkit that is registered for an accelerator, or else a default that installs nothing."""
    return TOOLKITS.get(str(accelerator)) if accelerator in TOOLKITS.names else _NothingToInstall()
