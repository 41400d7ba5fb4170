"""What an accelerator is on every machine. What has to be installed for it is its `Toolkit`, in toolkits/."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shipway.pipeline.platforms import OS_TITLES, PLATFORMS, Platform
from shipway.pipeline.recipe import Recipe

if TYPE_CHECKING:
    from shipway.pipeline.cells import Cell
    from shipway.pipeline.configurations import Configuration


@dataclass(frozen=True)
class Accelerator:
    """A GPU technology, such as CUDA or Metal: where it runs, its libraries, and its build flags."""

    name: str
    title: str
    platforms: tuple[str, ...]
    libraries: tuple[str, ...] = ()
    """The names of its runtime libraries, with no prefix, version or suffix. Repair leaves them out."""
    other_libraries: str = "(?!)"
    """A pattern for the file names of further libraries that show that it is used."""
    packages: str = "(?!)"
    """A pattern for the start of the names of Python packages that only a GPU variant should require."""
    leaves_no_trace: bool = False
    """Whether linked libraries say nothing of its use: it is often loaded at run time, and a CPU build may link it."""
    is_part_of_the_system: bool = False
    """Whether every machine of its platforms has its libraries, so that a package that links them always loads."""
    gpu_is_usual: bool = False
    """Whether every machine of its platforms is taken to have a GPU for it."""
    cmake_architectures: str | None = None
    """The CMake variable that takes the variant's architectures."""
    compiler: str | None = None
    """The compiler of its device code, if the gate can read that code."""
    version_setting: str | None = None
    """The setting under which a variant states the version of its toolkit."""
    linked_runtime: str = "(?!)"
    """A pattern for its runtime library's file name, which captures the toolkit's major version."""
    required_runtime: str = "(?!)"
    """A pattern for the start of a requirement on its runtime, which captures the toolkit's major version."""
    drivers: str = "(?!)"
    """A pattern for the start of the file names of its driver's libraries."""

    on_request: tuple[str, ...] = ()
    """The platforms for which users install its toolkit themselves. A variant gets one only if it names it."""

    def is_driver(self, library: str) -> bool:
        """Return whether a library comes with this accelerator's GPU driver, so that no package can bring it."""
        return re.match(self.drivers, library, re.IGNORECASE) is not None

    def owns(self, library: str) -> bool:
        # A name is followed by a version, a part's name or a repair tool's hash, never by more letters.
        own = rf"(lib)?({'|'.join(self.libraries) or '(?!)'})([\d_.-].*)?\.(so(\..*)?|dll|dylib)"
        return re.fullmatch(f"{own}|{self.other_libraries}", library, re.IGNORECASE) is not None

    def why_not_on(self, platform: Platform) -> str | None:
        if platform.name in self.platforms:
            return None
        if platform.name in self.on_request:
            return f'{self.title} needs a toolkit of your own there. List it under the variant\'s "platforms"'
        same_os = any(PLATFORMS[name].os == platform.os for name in self.platforms)
        return f"{self.title} has no {platform.name if same_os else OS_TITLES[platform.os]} runtime"

    def unbundled(self, platform: Platform) -> list[str]:
        """Return glob patterns for the runtime libraries that wheel repair must not bundle on this platform."""
        windows = platform.os == "windows"
        forms = ("{}.dll", "{}64_*.dll", "{}_*.dll") if windows else ("lib{}.so*", "lib{}[0-9_-]*.so*")
        return [form.format(name) for name in self.libraries for form in forms]

    def architectures(self, typed: Iterable[str]) -> tuple[str, ...]:
        """Return GPU architectures in their usual spelling. Raises ValueError for one that cannot be meant."""
        return tuple(typed)

    def recipe(self, cell: Cell, configuration: Configuration, on_windows: bool) -> Recipe:
        return Recipe()

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        return {}

    def runtime_from_wheels(self, library: str, requirements: Iterable[str]) -> list[str]:
        """Return the folders under site-packages in which these requirements can install a runtime library."""
        return []
