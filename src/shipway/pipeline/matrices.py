"""Expand each variant that has a `matrix` into plain variants, so that nothing later knows of matrices."""

import math
import re
from dataclasses import replace
from itertools import product

from shipway.errors import unknown_word
from shipway.pipeline.document import Node, Place

MAX_VARIANTS = 1000
MAX_VALUES = 1_000_000
# These placeholders are filled in later, for each cell.
_CELL_PLACEHOLDERS = ("name", "variant", "version", "project", "prefix")
# A shell's ${NAME} is no placeholder, and doubled braces stand for single ones.
_PLACEHOLDER = re.compile(r"\{(\{[\w.-]+\})\}|(?<!\$)\{([A-Za-z_][\w-]*)(\.\w+)?\}")
_Row = dict[str, Node]


def expand_matrices(root: Node) -> None:
    """Replace each variant that has a `matrix` with one variant for each combination of its values, in place."""
    variants = root.find("variants")
    if not (isinstance(root.value, dict) and variants is not root and isinstance(variants.value, dict)):
        return
    expanded: dict[str, Node] = {}
    for key, variant in variants.value.items():
        place = variant.key_place or variant.place
        settings = dict(variant.value) if isinstance(variant.value, dict) else {}
        matrix = settings.pop("matrix", None)
        if matrix is None:
            made = [(key, variant)]
        else:
            template = replace(variant, value=settings)
            rows = _rows(matrix, MAX_VARIANTS - len(expanded)) if matrix.value is not None else [{}]
            if len(rows) * _size(template) > MAX_VALUES:
                raise matrix.place.error(f"once it is expanded, this passes the limit of {MAX_VALUES:,} values")
            made = [(_filled_text(key, row, place), _filled(template, row)) for row in rows]
        for name, node in made:
            if name in expanded:
                advice = "Put each key of the matrix into the name, and list no value twice"
                raise place.error(f'two variants would be named "{name}". {advice}')
            expanded[name] = node
    root.value["variants"] = replace(variants, value=expanded)


def _rows(matrix: Node, most: int) -> list[_Row]:
    """Return a matrix's rows: each combination of its lists, or the rows that it spells out.

    Raise PipelineError if it is malformed, or has more than `most` rows.
    """
    if isinstance(matrix.value, dict) and matrix.value:
        columns = {key: node.value if isinstance(node.value, list) else [node] for key, node in matrix.value.items()}
        if empty := next((key for key, values in columns.items() if not values), None):
            raise matrix.value[empty].place.error(f'"{empty}" has no value, so the matrix would give no variant')
        _refuse_too_many(matrix, math.prod(map(len, columns.values())), most)
        rows = [dict(zip(columns, values, strict=True)) for values in product(*columns.values())]
    elif isinstance(matrix.value, list) and matrix.value:
        _refuse_too_many(matrix, len(matrix.value), most)
        rows = list(map(_row, matrix.value))
    else:
        raise matrix.place.error('"matrix" takes lists of values, such as {cuda: ["12.9", "13.0"]}, or a list of rows')
    for key, node in (pair for row in rows for pair in row.items()):
        if key in _CELL_PLACEHOLDERS or not re.fullmatch(r"[A-Za-z_][\w-]*", key):
            taken = f"{{{key}}} has a meaning of its own" if key in _CELL_PLACEHOLDERS else "it has to be one word"
            raise (node.key_place or node.place).error(f'"{key}" cannot be a key of a matrix: {taken}')
    return rows


def _row(node: Node) -> _Row:
    """Return the values in one listed row of a matrix. Raise PipelineError if the row is not a mapping."""
    if not isinstance(node.value, dict):
        raise node.place.error('a row of a matrix is a mapping, such as {torch: "2.14", cuda: "13.0"}')
    return node.value


def _refuse_too_many(matrix: Node, count: int, most: int) -> None:
    if count > most:
        raise matrix.place.error(f"this gives {count:,} variants, and a pipeline's limit is {MAX_VARIANTS:,}")


def _size(node: Node) -> int:
    children = (
        node.value.values() if isinstance(node.value, dict) else node.value if isinstance(node.value, list) else ()
    )
    return 1 + sum(map(_size, children))


def _filled(node: Node, row: _Row) -> Node:
    """Return a copy of a node with the {placeholders} in its keys and values replaced from one row of a matrix."""
    if isinstance(node.value, list):
        return replace(node, value=[_filled(child, row) for child in node.value])
    if isinstance(node.value, dict):
        children: dict[str, Node] = {}
        for key, child in node.value.items():
            place = child.key_place or child.place
            if (name := _filled_text(key, row, place)) in children:
                raise place.error(f'once the matrix is filled in, the key "{name}" is repeated')
            children[name] = _filled(child, row)
        return replace(node, value=children)
    if node.value is None:
        return node
    # A placeholder that stands alone can take a list, such as a row's own architectures.
    if node.value.startswith("{") and node.value.endswith("}") and (whole := row.get(node.value[1:-1])):
        return replace(whole, key_place=node.key_place)
    return replace(node, value=_filled_text(node.value, row, node.place))


def _filled_text(text: str, row: _Row, place: Place) -> str:
    """Replace {key} and {key.digits} in text from one row of a matrix. A cell's own, such as {version}, stay."""

    def value(found: re.Match[str]) -> str:
        escaped, key, form = found.groups()
        # {tag} is filled in when publishing, unless the matrix has a key of that name.
        is_filled_later = key in _CELL_PLACEHOLDERS or (key == "tag" and key not in row)
        if escaped or (is_filled_later and not form):
            return escaped or found[0]
        if key not in row:
            raise place.error(unknown_word("placeholder", key, [*row, *_CELL_PLACEHOLDERS]))
        if form not in (None, ".digits"):
            raise place.error(f'unknown placeholder "{key}{form}". Only ".digits" can follow a key')
        if not isinstance(given := row[key].value, str):
            raise place.error(f"{{{key}}} is not one value, so it has to stand alone")
        return given.replace(".", "") if form else given

    return _PLACEHOLDER.sub(value, text)
