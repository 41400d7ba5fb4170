"""Find a needed library inside a package, as each system's loader would."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from shipway.inspect.facts import Artifact, Binary, Need


def base_name(library: str) -> str:
    """Return the last part of a library's path, which may use either kind of slash."""
    return library.replace("\\", "/").rpartition("/")[2]


def answers_to(library: Binary, module: str) -> bool:
    """Return whether .NET would load this library for a P/Invoke that names `module`."""
    module = base_name(module)
    if library.format == "pe":
        return library.name.lower() in (module.lower(), f"{module.lower()}.dll")
    suffix = ".dylib" if library.format == "macho" else ".so"
    return library.name in (prefix + module + end for prefix in ("", "lib") for end in ("", suffix))


def installed_path(artifact: Artifact, path: str) -> str:
    """Return the path at which a member is installed, relative to site-packages in a Unix layout.

    Only the members of a wheel's .data folder move. Any other path is returned as it is.
    """
    if artifact.kind != "wheel" or not (found := re.match(r"[^/]+\.data/(\w+)/(.*)", path)):
        return path
    prefix = {"purelib": "", "platlib": "", "scripts": "../../../bin/"}.get(found[1], "../../../")
    return prefix + found[2]


class Link(NamedTuple):
    """A library that a binary needs, and the member of the package that the loader finds for it, if any."""

    binary: Binary
    need: Need
    found: Binary | None
    elsewhere: str | None = None
    """A member with that name which this binary's loader cannot reach."""


class Loader:
    """A model of the system's dynamic loader, which resolves dependencies among one package's binaries."""

    def __init__(self, artifact: Artifact) -> None:
        self._artifact = artifact
        self.binaries = [binary for binary in artifact.binaries if binary.loadable]
        self._by_path: dict[str, list[Binary]] = {}
        self._by_name: dict[str, list[Binary]] = {}
        self._links: dict[int, list[Link]] = {}
        for binary in self.binaries:
            self._by_path.setdefault(_under_fake_prefix(installed_path(artifact, binary.path)), []).append(binary)
            self._by_name.setdefault(binary.name.lower(), []).append(binary)

    def links(self, root: Binary) -> list[Link]:
        """Return every direct and indirect dependency of `root`, found in the package or not.

        The order is breadth first, which is how loaders go.
        """
        if id(root) not in self._links:
            self._links[id(root)] = list(self._walk(root))
        return self._links[id(root)]

    def dependents(self, library: Binary) -> list[Binary]:
        others = (root for root in self.binaries if root is not library)
        return [root for root in others if any(link.found is library for link in self.links(root))]

    def _walk(self, root: Binary) -> Iterator[Link]:
        """Yield a link for each library that is needed while `root` loads, breadth first, passing rpaths down."""
        queue: list[tuple[Binary, tuple[str, ...]]] = [(root, ())]
        loaded = {root.linkage.own_name: root}
        seen = {root.path}
        for binary, inherited in queue:
            own = tuple(self._expand(path, binary) for path in binary.linkage.search_paths)
            inherits = binary.linkage.inherits_search_paths
            for need in binary.linkage.needs:
                found = loaded.get(need.name)
                namesakes = self._binaries_named(binary, need.name)
                if namesakes and not found:
                    found = self._find(binary, need.name, own + inherited if inherits else own)
                yield Link(binary, need, found, namesakes[0].path if namesakes and not found else None)
                if found and found.path not in seen:
                    seen.add(found.path)
                    loaded[need.name] = loaded[found.linkage.own_name] = found
                    queue.append((found, own + inherited if inherits else inherited))

    def closure(self, root: Binary) -> list[Binary]:
        """Return `root` and all the libraries of the package that load with it."""
        return list(
            ({root.path: root} | {link.found.path: link.found for link in self.links(root) if link.found}).values()
        )

    def _expand(self, path: str, binary: Binary) -> str:
        """Return a search path with $ORIGIN, @loader_path and the like replaced by the binary's installed folder."""
        folder = posixpath.dirname(_under_fake_prefix(installed_path(self._artifact, binary.path)))
        origin = r"\$ORIGIN\b|\$\{ORIGIN\}|@loader_path"
        if binary.kind == "executable":
            origin += "|@executable_path"
        return posixpath.normpath(re.sub(origin, lambda _: folder, path))

    def _binaries_named(self, binary: Binary, library: str) -> list[Binary]:
        """Return the package's binaries that have the file name of `library`, and `binary`'s format and processor."""
        others = self._by_name.get(base_name(library).lower(), ())
        return [other for other in others if other.format == binary.format and other.arch in (binary.arch, "anycpu")]

    def _find(self, binary: Binary, library: str, folders: tuple[str, ...]) -> Binary | None:
        """Return the member that the loader finds when `binary` needs `library`, given the rpath `folders`."""
        if binary.format == "pe":
            # Windows looks beside the file. A Python package adds any folder of its own at run time.
            folder = posixpath.dirname(binary.path)
            namesakes = sorted(self._binaries_named(binary, library), key=lambda b: posixpath.dirname(b.path) != folder)
            reachable = (b for b in namesakes if self._artifact.kind != "nuget" or posixpath.dirname(b.path) == folder)
            return next(reachable, None)
        if binary.format == "macho" and library.startswith("@rpath/"):
            paths = [posixpath.join(folder, library[7:]) for folder in folders]
        elif "/" in library:
            paths = [self._expand(library, binary)]
        else:
            paths = [posixpath.join(folder, library) for folder in folders] if binary.format == "elf" else []
        candidates = (found for path in paths for found in self._by_path.get(posixpath.normpath(path), ()))
        return next((found for found in candidates if (found.format, found.arch) == (binary.format, binary.arch)), None)


def _under_fake_prefix(path: str) -> str:
    """Turn a path relative to site-packages into an absolute one, under a made-up installation prefix."""
    # No real search path can name this root, and it is deep enough for a wheel's scripts and data to lie outside it.
    return posixpath.normpath(f"/<prefix>/lib/python/site-packages/{path}")
