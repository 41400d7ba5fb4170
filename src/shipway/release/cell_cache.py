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
    """What building one cell gave."""

    folder: Path
    hashes: dict[str, str]
    kinds: dict[str, str]
    """Both are by file name."""
    tools: dict[str, str]
    notes: list[str]


def find_product(key: str) -> Product | None:
    folder = cache.root() / "cells" / key
    try:
        product = Product(folder, **json.loads((folder / _RECORD).read_bytes()))
        return product if all(files.sha256(folder / n) == value for n, value in product.hashes.items()) else None
    except (OSError, ValueError, TypeError):
        return None


def keep_product(
    folder: Path, made: list[Path], signatures: list[Path], tools: dict[str, str], notes: list[str]
) -> Product:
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
