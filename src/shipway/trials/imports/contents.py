"""What a wheel offers to import and to run, read from its installed files."""

import mmap
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path

from shipway.machines.installable import Installable
from shipway.trials.imports.guards import Guards

_MODULE = re.compile(r"((?:\w+/)*\w+)(\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))")
_NEVER_IMPORTED = re.compile(r"(^|/)(_*(unit_?)?tests?|testsuite|__pycache__)/|(^|/)(conftest|__main__)\.py")


@dataclass(frozen=True)
class ImportStep:
    """A module to import, or a script's entry point to load."""

    module: str
    path: str | None = None
    is_top: bool = False
    """Whether this is a top-level package or module. In a namespace, that is the first package below it."""
    is_extension: bool = False
    attribute: str = ""
    script: str | None = None
    condition: str = ""
    """An expression in the module's own names. The step fails if it is true."""

    def __str__(self) -> str:
        return f"the script {self.script}" if self.script else f"import {self.module}"

    @property
    def packages(self) -> list[str]:
        """Return the module's name, and those of the packages that it lies in."""
        parts = self.module.split(".")
        return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]

    def lies_in(self, package: str) -> bool:
        return f"{self.module}.".startswith(f"{package}.")


def _comparable_name(name: str) -> str:
    """Return a name in lower case without "-", "_" and ".", so that module and distribution names can be compared."""
    return re.sub(r"[-_.]", "", name.lower())


class Contents:
    """The modules and scripts of a wheel that is installed in the folder `site`."""

    def __init__(self, wheel: Installable, site: Path) -> None:
        self.wheel = wheel
        self.site = site
        self.files = {re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", member) for member in wheel.members}
        home = next(member.partition("/")[0] for member in wheel.members if member.endswith(".dist-info/METADATA"))
        self._entry_points = PathDistribution(site / home).entry_points
        self.modules = dict(self._modules())
        """The file of each module, by the module's name."""
        self._own_code = {name: path for name, path in self.modules.items() if not self._is_a_test(name, path)}
        self.guards = Guards(self._own_code, self.source_of)

    @cached_property
    def steps(self) -> list[ImportStep]:
        """Return a step for each module to import and each script to load, leaving out tests.

        The main packages come first, since an extension may need its package imported before it.
        """
        packages = {name for name, path in self.modules.items() if Path(path).name.startswith("__init__.")}
        steps = []
        for name, path in self._own_code.items():
            in_a_package = not packages.isdisjoint(ImportStep(name).packages[:-1])
            is_loose = "." in name and name not in packages and bool(packages)
            steps.append(ImportStep(name, path, not (in_a_package or is_loose), path.endswith((".so", ".pyd"))))
        steps += [
            ImportStep(point.module, self.modules.get(point.module), attribute=point.attr or "", script=point.name)
            for point in self._entry_points
            if point.group in ("console_scripts", "gui_scripts") and point.pattern.match(point.value)
        ]
        return sorted(steps, key=self._rank)

    def _is_a_test(self, module: str, path: str) -> bool:
        """Return whether a module lies in a folder of tests, or is one that only pytest or `python -m` runs."""
        is_below_the_namesake = self._is_namesake(module.partition(".")[0])
        return _NEVER_IMPORTED.search(path.partition("/")[2] if is_below_the_namesake else path) is not None

    def _rank(self, step: ImportStep) -> tuple[object, ...]:
        """Return a step's sort key: top-level packages first, led by the wheel's own name."""
        first = (not self._is_namesake(step.module), step.is_extension) if step.is_top else (True, True)
        return not step.is_top, *first, step.script or "", step.module.split(".")

    def _is_namesake(self, module: str) -> bool:
        return _comparable_name(module) == _comparable_name(self.wheel.metadata.name)

    @cached_property
    def main_packages(self) -> Collection[ImportStep]:
        """Return the top-level packages that users come for: the one named like the wheel, or else all public ones."""
        tops = [step for step in self.steps if step.is_top]
        public = [step for step in tops if not step.module.startswith("_")]
        return dict.fromkeys([step for step in tops if self._is_namesake(step.module)] or public or tops)

    @cached_property
    def extensions(self) -> list[ImportStep]:
        return [step for step in self.steps if step.is_extension]

    def _modules(self) -> Iterator[tuple[str, str]]:
        """Yield the name and path of each importable module in the wheel.

        Of files with one module name, Python's choice comes last, so that it wins in a dict. Python prefers a package,
        then an extension, then a source file.
        """
        target = self.wheel.target
        foreign_suffix = ".so" if (target.os == "windows" if target else self.site.drive) else ".pyd"
        for path in sorted(self.files, key=lambda path: ("/__init__." in path, path.endswith((".so", ".pyd")), path)):
            found = _MODULE.fullmatch(path)
            if found and not path.endswith(foreign_suffix):
                name = found[1].removesuffix("/__init__").replace("/", ".")
                if name != "__init__" and (found[2] in (".py", ".pyc") or self._is_extension(path, name, found[2])):
                    yield name, path

    def _is_extension(self, path: str, name: str, suffix: str) -> bool:
        """Return whether a .so or .pyd file is a Python extension module, and not a plain shared library.

        A plain library can have an extension's file name. Python code then opens it by that name.
        """
        with (
            suppress(OSError, ValueError),
            (self.site / path).open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            stem = name.rpartition(".")[2]
            if any(content.find(f"{start}_{stem}\0".encode()) >= 0 for start in ("PyInit", "PyModExport")):
                return True
        has_a_tag = re.match(r"\.(abi3|cp|pypy)", suffix) is not None
        sources = (self.site / other for other in self.files if other.endswith(".py"))
        quoted = re.compile(rf"[\"'][^\"'\n]*{stem}".encode())
        return has_a_tag and not any(file.is_file() and quoted.search(file.read_bytes()) for file in sources)

    def owns(self, module: str) -> bool:
        """Return whether a module name is the wheel's or lies in one of its packages, even if no such module exists."""
        parts = module.split(".")
        return any(".".join(parts[:end]) in self.modules for end in range(1, len(parts) + 1))

    def member_at(self, file: str) -> str | None:
        """Return an installed file's path within the wheel, or None if it is outside the wheel's folders.

        The file need not exist.
        """
        _, found, path = file.replace("\\", "/").partition(f"/{self.site.parent.name}/{self.site.name}/")
        return path if found and path.partition("/")[0] in self._top_folders else None

    @cached_property
    def _top_folders(self) -> set[str]:
        return {path.partition("/")[0] for path in self.files}

    def is_in_an_extra(self, module: str) -> bool:
        """Return whether one of the wheel's extras seems to install a module. Only the names can be compared."""
        wanted = _comparable_name(module.partition(".")[0])
        optional = set(self.wheel.metadata.requires) - set(self.wheel.required)
        names = (_comparable_name(name) for text in optional for name in re.findall(r"^[\w.-]+", text))
        return any(wanted in name or name in wanted for name in names)

    def is_plug_in(self, step: ImportStep) -> bool:
        """Return whether another program loads this module, or one inside it, through an entry point."""
        points = (point for point in self._entry_points if not point.group.endswith("_scripts"))
        return any(ImportStep(point.value.partition(":")[0].strip()).lies_in(step.module) for point in points)

    def source_of(self, module: str) -> str:
        path = self.modules.get(module, "")
        return (self.site / path).read_text("utf-8", "replace") if path.endswith(".py") else ""
