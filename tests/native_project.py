"""The files of a small project whose backend compiles what it is told to, and needs no download."""

from support import EXTENSION, SOURCES

PROJECT = {
    "pyproject.toml": """
    [build-system]
    requires = []
    build-backend = "native_backend"
    backend-path = ["."]
    [project]
    name = "demo"
    version = "1.0"
    """,
    "native_backend.py": (SOURCES / "native_backend.py").read_bytes(),
    "src/pkg/__init__.py": "",
    "demo.c": EXTENSION,
}
