"""The placeholders with which a pipeline names a secret without holding it."""

import re

SECRET = re.compile(r"\{secret:([A-Za-z_]\w*)\}")
SECRET_FILE = re.compile(r"\{secret-file:([A-Za-z_]\w*)\}")
