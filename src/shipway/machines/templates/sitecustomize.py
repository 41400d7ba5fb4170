"""A startup hook that makes an emulated machine's Python look like an empty virtual environment."""

import os
import site
import sys

# conda-forge's Python comes with pip and its dependencies, which a user's environment need not have.
sys.path[:] = [folder for folder in sys.path if not folder.endswith("site-packages")]
site.addsitedir(os.path.join(os.path.dirname(os.path.dirname(__file__)), "site"))

# The old libraries are for this process. A program of this machine that it starts could not run on them.
if "SHIPWAY_OLD_LIBRARIES" in os.environ:
    for name in ("SHIPWAY_OLD_LIBRARIES", "LD_LIBRARY_PATH", "LD_PRELOAD"):
        os.environ.pop(name, None)
