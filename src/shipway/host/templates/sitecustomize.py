"""A startup hook for the Pythons that uv starts, which gives a dependency's build its own environment.

uv needs the index's password and the user's home folder. It would hand both to each sdist that it builds.
"""

import json
import os
import sys

# uv runs the program `keyring` to get the password.
if not os.path.basename(getattr(sys, "argv", [""])[0]).startswith("keyring"):
    with open(os.path.join(os.path.dirname(__file__), "changes.json"), encoding="utf-8") as file:
        for name, value in json.load(file).items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
