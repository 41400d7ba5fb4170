"""Under which conditions a wheel's own code imports a module: inside `try` or `except`, or after a platform test."""

import ast
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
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
    """An index of a wheel's import statements. Each file is read once, and parsed only if it is asked about."""

    def __init__(self, paths: Mapping[str, str], source_of: Callable[[str], str]) -> None:
        self._paths = paths
        self._source_of = source_of
        self._imports_in = cache(self._imports_in)  # type: ignore[method-assign]
        self._imports_naming = cache(self._imports_naming)  # type: ignore[method-assign]

    def of(self, module: str) -> list[Guard]:
        """Return the guard of each statement that imports a module, from outside that module."""
        found = self._imports_naming(module.rpartition(".")[2]).get(module, [])
        return [guard for guard in found if not f"{guard.importer}.".startswith(f"{module}.")]

    def is_only_in(self, module: str, blocks: Collection[str]) -> bool:
        """Return whether the wheel imports a module, and does so only in such blocks."""
        return bool(found := self.of(module)) and all(guard.block in blocks for guard in found)

    def platform_test(self, guard: Guard) -> str:
        """Return one expression for those of a guard's tests that concern the platform, or "" if none does."""
        about_it = (test for test in guard.tests if re.search(_PLATFORM, test) or self._uses_a_platform_name(test))
        return " and ".join(f"({test})" for test in about_it)

    def _uses_a_platform_name(self, test: str) -> bool:
        return not self._platform_names.isdisjoint(re.findall(r"\w+", test))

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

    def _imports_naming(self, word: str) -> dict[str, list[Guard]]:
        found: dict[str, list[Guard]] = {}
        for importer in self._by_word.get(word, ()):
            for module, guard in self._imports_in(importer).get(word, ()):
                found.setdefault(module, []).append(guard)
        return found

    def _imports_in(self, importer: str) -> dict[str, list[tuple[str, Guard]]]:
        """Return the modules that one module imports, each with its guard, by the last part of their names."""
        package = importer if "/__init__." in self._paths[importer] else importer.rpartition(".")[0]
        found: dict[str, list[tuple[str, Guard]]] = {}
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
            for name, guard in _imports_below(ast.parse(self._source_of(importer)), Guard(importer)):
                with suppress(ImportError):
                    module = resolve_name(name, package)
                    found.setdefault(module.rpartition(".")[2], []).append((module, guard))
        return found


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
