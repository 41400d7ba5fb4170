"""Where code can run. Each kind of machine is one module here, with a function `find`."""

from collections.abc import Callable

from shipway.errors import MissingToolError
from shipway.machines import container, qemu, wine
from shipway.machines.machine import Machine
from shipway.pipeline.platforms import OS_TITLES, Platform, host_platform

# The first that can run a platform's code is taken.
_FINDERS: tuple[Callable[[Platform, str | None], Machine | None], ...] = (container.find, wine.find, qemu.find)


def machine_for(platform: Platform | None, image: str | None = None) -> Machine:
    """Return a machine that runs a platform's code here, or raise MissingToolError with what is lacking.

    A package for any platform has None. The `image` is that of the container which built the package.
    """
    host = host_platform()
    if platform is None or platform == host or (host and host.os == platform.os and len(platform.arches()) > 1):
        return Machine()
    obstacles = []
    for find in _FINDERS:
        try:
            if machine := find(platform, image):
                return machine
        except MissingToolError as error:
            obstacles.append(str(error))
    what = OS_TITLES["macos"] if platform.os == "macos" and not (host and host.os == "macos") else platform.name
    raise MissingToolError(", or ".join(obstacles) or f"this machine cannot run code for {what}")
