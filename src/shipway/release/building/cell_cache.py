"""The cache of finished cells."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from shipway import files
from shipway.errors import BuildError
from shipway.host import cache
from shipway.pipeline.kinds import kind_by_suffix
from shipway.secrets import redact

_RECORD = ".shipway-product"


@dataclass(frozen=True)
class Product:
    """The files that building one cell gave, with the tools' versions and the build's notes."""

    folder: Path
    hashes: dict[str, str]
    """Each file's SHA-256, by file name."""
    kinds: dict[str, str]
    """Each file's kind, such as "wheel", by file name."""
    tools: dict[str, str]
    notes: list[str]


def is_cached(key: str) -> bool:
    return (cache.root() / "cells" / key / _RECORD).is_file()


def find_product(key: str) -> Product | None:
    """Return the cached files of a cell by its cache key, or None if they are absent or have been altered."""
    folder = cache.root() / "cells" / key
    try:
        product = Product(folder, **json.loads((folder / _RECORD).read_bytes()))
        return product if all(files.sha256(folder / n) == value for n, value in product.hashes.items()) else None
    except (OSError, ValueError, TypeError):
        return None


def keep_product(
    folder: Path, made: list[Path], signatures: list[Path], tools: dict[str, str], notes: list[str]
) -> Product:
    """Copy a cell's packages and signatures into a cache folder, record their hashes there, and return the entry."""
    kinds = {}
    for file in (*made, *signatures):
        if kind := kind_by_suffix(file.name):
            kinds[file.name] = kind.name
        elif file in signatures:
            kinds[file.name] = "signature"
        else:
            raise BuildError(f"the build made {file.name}, which is no kind of package that shipway knows")
    files.remove_tree(folder)
    for file in (*made, *signatures):
        files.copy(file, folder / file.name)
    product = Product(
        folder, {name: files.sha256(folder / name) for name in kinds}, kinds, tools, list(map(redact, notes))
    )
    files.write_text(folder / _RECORD, json.dumps({k: v for k, v in asdict(product).items() if k != "folder"}))
    return product
