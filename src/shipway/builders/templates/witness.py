"""Record which version of each distribution a backend's Python finds when it has built a wheel.

A placeholder wheel brings this module into the build environment, and imports it at every start.
"""

import atexit
import os
import sys


def record():
    """Write the versions into the folder that shipway has named, if this process ran the hook `build_wheel`."""
    folder = os.environ.get("SHIPWAY_WITNESS")
    if folder and "build_wheel" in ARGUMENTS:
        import json
        from importlib.metadata import distributions

        # Of two distributions with one name, Python imports the first.
        versions = {found.metadata["Name"]: found.version for found in reversed(list(distributions()))}
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, "versions.json"), "w", encoding="utf-8") as file:
            json.dump(versions, file)


# setuptools replaces the arguments.
ARGUMENTS = list(getattr(sys, "argv", ()))
atexit.register(record)
