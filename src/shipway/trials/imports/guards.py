"""Under which conditions a wheel's own code imports a module: inside `try` or `except`, or after a platform test."""

import ast
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib.util import resolve_name
from typing import NamedTuple

_PLATFORM = r"\b(sys\.(platform|implementation|version_info)|os\.(name|uname)|platform\.\w+\()"


class Guard(NamedTuple):
    """What surrounds one import statement."""

    importer: str
    block: str = ""
    """This is "try" or "except", if the statement lies in such a block."""
    tests: tuple[str, ...] = ()
    """The expressions that have to be true for the statement to run."""


class Guards:
    """An index of a wheel's import statements. A file is parsed once, and only if it names a module in question."""

    def __init__(self, paths: Mapping[str, str], source_of: Callable[[str], str]) -> None:
        self._paths = paths
        self._source_of = source_of
        self._guards: dict[str, list[Guard]] = {}
        self._blocks: dict[str, set[str]] = {}
        self._parsed: set[str] = set()

    def of(self, module: str) -> list[Guard]:
        """Return the guard of each statement that imports a module, from outside that module."""
        for importer in self._by_word.pop(module.rpartition(".")[2], ()):
            if importer not in self._parsed:
                self._parse(importer)
        return self._guards.get(module, [])

    def is_only_in(self, module: str, blocks: Collection[str]) -> bool:
        return bool(self.of(module)) and self._blocks[module].issubset(blocks)

    def platform_test(self, guard: Guard) -> str:
        """Return one expression for those of a guard's tests that concern the platform, or "" if none does."""
        return " and ".join(
            f"({test})"
            for test in guard.tests
            if re.search(_PLATFORM, test) or self._platform_names.intersection(re.findall(r"\w+", test))
        )

    @cached_property
    def _platform_names(self) -> set[str]:
        """Return the variables and one-line functions that stand for a platform test, such as WINDOWS."""
        pattern = re.compile(rf"^(?:def )?(\w+)(?:\(\).*:\s+return |[\w: ]*= ).*{_PLATFORM}", re.MULTILINE)
        return {found[1] for module in self._paths for found in pattern.finditer(self._source_of(module))}

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for module in self._paths:
            for word in set(re.findall(r"\w+", self._source_of(module))):
                found.setdefault(word, []).append(module)
        return found

    def _parse(self, importer: str) -> None:
        self._parsed.add(importer)
        package = importer if "/__init__." in self._paths[importer] else importer.rpartition(".")[0]
        with suppress(SyntaxError, ValueError, RecursionError, ImportError), warnings.catch_warnings(action="ignore"):
            for name, guard in _imports_below(ast.parse(self._source_of(importer)), Guard(importer)):
                if not f"{importer}.".startswith(f"{(module := resolve_name(name, package))}."):
                    self._guards.setdefault(module, []).append(guard)
                    self._blocks.setdefault(module, set()).add(guard.block)


def _imports_below(node: ast.AST, guard: Guard) -> Iterator[tuple[str, Guard]]:
    """Yield each name that may be a module and is imported under `node`, with its guard."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, guard) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        source = "." * node.level + (node.module or "")
        yield source, guard
        yield from ((f"{source}{'.' * bool(node.module)}{alias.name}", guard) for alias in node.names)
    for field, children in ast.iter_fields(node):
        inner = guard
        if isinstance(node, ast.Try) and field in ("body", "handlers"):
            inner = guard._replace(block="try" if field == "body" else "except")
        elif isinstance(node, ast.If) and field in ("body", "orelse"):
            test = ast.unparse(node.test)
            inner = guard._replace(tests=(*guard.tests, test if field == "body" else f"not ({test})"))
        for child in children if isinstance(children, list) else ():
            if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
                yield from _imports_below(child, inner)
