"""Install packages from conda-forge with py-rattler, in a process that can be stopped and that sees no credential.

The arguments are the folder to fill, the folder for downloads, the conda platform or "", and the packages.
The exit status is 3 if conda-forge has no such packages for the platform.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import rattler.exceptions

# This is what an emulated machine offers. It cannot be detected from here.
_WINDOWS = {"__win": "10"}
_LINUX = {"__unix": "0", "__linux": "5.10", "__glibc": "2.36"}


async def install(folder, downloads, foreign, *packages):
    config = rattler.Config.load_from_default_locations("shipway")
    client = rattler.Client.from_config(config)
    platform = rattler.Subdir(foreign) if foreign else rattler.Subdir.current()
    if foreign:
        offered = [
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
            for name, version in (_WINDOWS if platform.is_windows else _LINUX).items()
        ]
    else:
        offered = rattler.VirtualPackage.detect()
    gateway = rattler.Gateway(cache_dir=Path(downloads, "index"), client=client)
    records = await rattler.solve(["conda-forge"], packages, gateway, [platform, "noarch"], virtual_packages=offered)
    await rattler.install(
        records, folder, Path(downloads), platform=platform, show_progress=False, client=client, config=config
    )


status = 0
try:
    asyncio.run(install(*sys.argv[1:]))
except Exception as error:
    # rattler's exceptions have no common base.
    print(error, flush=True)
    status = 3 if isinstance(error, rattler.exceptions.SolverError) else 1
# rattler's threads can crash the process while Python shuts down.
os._exit(status)
