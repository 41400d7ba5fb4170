"""What a package's binaries can do on one platform, and what they have lost against another build of them."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from shipway.inspect.facts import Binary
from shipway.inspect.loaders import Link, base_name
from shipway.pipeline import baselines
from shipway.pipeline.accelerators import accelerator_of
from shipway.rules.cpu_needs import required_features
from shipway.rules.offers import Offer
from shipway.rules.system_libraries import is_bundled_by_repair, is_system_library

# Each runtime has the prefixes of the imports with which code starts work on it.
_THREADING = {"OpenMP": ("GOMP_parallel", "__kmpc_fork", "_vcomp_fork"), "TBB": ("_ZN3tbb", "?execute_and_wait@r1@")}
_STARTS_THREADS = (
    *("pthread_create", "thrd_create", "_beginthreadex", "CreateThread", "dispatch_apply"),
    "_ZNSt6thread15_M_start_thread",
)
# Each extension has its name, and the number of instructions for which one that was counted stands.
_VECTORS = {"avx2": ("AVX2", 1), "avx512f": ("AVX-512", 1), "sve": ("SVE", 10), "dotprod": ("dot-product", 1)}
# These libraries come and go with the compiler, or are judged as threads.
_OF_THE_TOOLCHAIN = re.compile(
    r"gcc_s\w*|(std)?c\+\+\w*|unwind|gfortran|quadmath|winpthread|atomic|ssp|crypt|(msvc[pr]|vcruntime|concrt)\w*"
    r"|(g|i|vc)?omp[\w.]*|tbb\w*|python\w*"
)
_FEWEST_ASSERTIONS = 5
_SMALLEST_LIBRARY = 16 << 10


class Loss(NamedTuple):
    """Something that one build of a package can do, and another cannot."""

    subject: str
    name: str
    """The word by which a waiver names it."""
    title: str
    """Its name in a sentence, such as "its AVX2 code"."""
    evidence: str
    is_grave: bool
    """Whether it is hardly ever meant."""


def _stem(library: str) -> str:
    """Return the part of a binary's name that stays from release to release: no prefix, hash, version or suffix."""
    return re.sub(r"^lib|(-[0-9a-f]{6,}\b|[-_]\d|\.).*", "", base_name(library).lower())


def _code_size(binary: Binary) -> int:
    return binary.native.size if binary.native else 0


def _imports_any(binary: Binary, prefixes: tuple[str, ...]) -> bool:
    return any(binary.linkage.imports.starting_with(prefix) for prefix in prefixes)


class Profile:
    """The abilities of an offer's binaries. Each binary goes by the stem of its name, so that it may move."""

    def __init__(self, offer: Offer) -> None:
        self.offer = offer
        self.binaries: dict[str, list[Binary]] = {}
        for binary in offer.binaries:
            self.binaries.setdefault(_stem(binary.name), []).append(binary)

    def _each(self) -> Iterator[tuple[str, Binary]]:
        return ((stem, binary) for stem, alike in self.binaries.items() for binary in alike)

    @cached_property
    def code(self) -> Counter[str]:
        return Counter({stem: sum(map(_code_size, alike)) for stem, alike in self.binaries.items()})

    @cached_property
    def threading(self) -> dict[str, str]:
        """Map each binary that starts work on a threading runtime to that runtime. Merely bundling one is no use."""
        users = [(stem, binary) for stem, binary in self._each() if not _OF_THE_TOOLCHAIN.fullmatch(stem)]
        found = {stem: "OpenMP" for stem, binary in users if binary.census.has_threading_runtime}
        return found | {stem: name for stem, b in users for name, calls in _THREADING.items() if _imports_any(b, calls)}

    @cached_property
    def thread_starters(self) -> set[str]:
        return {stem for stem, binary in self._each() if _imports_any(binary, _STARTS_THREADS)}

    @cached_property
    def gpu_users(self) -> set[str]:
        """Return the binaries that have device code or link Metal, apart from a bundled GPU runtime."""
        return {
            stem
            for stem, binary in self._each()
            if (binary.device and not accelerator_of(binary.name))
            or any("/Metal.framework/" in need.name for need in binary.linkage.needs)
        }

    @cached_property
    def assertions(self) -> int:
        return sum(binary.census.assertions for stem, binary in self._each() if self.is_own(stem))

    @cached_property
    def links(self) -> dict[str, dict[str, Link]]:
        """Map each binary to the libraries that it links directly, apart from the system's and the toolchain's."""
        found: dict[str, dict[str, Link]] = {stem: {} for stem in self.binaries}
        for stem, binary in self._each():
            for link in (link for link in self.offer.package.loader.links(binary) if link.binary is binary):
                is_usual = is_system_library(binary.format, link.need.name) and "Accelerate" not in link.need.name
                if not (is_usual or _OF_THE_TOOLCHAIN.fullmatch(library := _stem(link.need.name))):
                    found[stem][library] = link
        return found

    def vectors(self, feature: str) -> Counter[str]:
        weight = _VECTORS[feature][1]
        counts = ((stem, sum(b.census.vectors.get(feature, 0) for b in alike)) for stem, alike in self.binaries.items())
        return Counter({stem: count * weight for stem, count in counts if count})

    def is_own(self, stem: str) -> bool:
        """Return whether a binary is the project's own, and not one that a repair tool has bundled."""
        return not any(is_bundled_by_repair(binary.path, binary.name) for binary in self.binaries[stem])

    def name_of(self, stem: str) -> str:
        return self.binaries[stem][0].name


def losses(old: Profile, new: Profile) -> Iterator[Loss]:
    """Yield what `old` can do and `new` cannot, as far as the platforms of the two allow a comparison.

    A loss is grave only if a binary that had the ability is still there. Otherwise it may have moved to a dependency.
    """
    yield from _lost_threads(old, new)
    if new.assertions >= _FEWEST_ASSERTIONS + 10 * old.assertions and old.code.total():
        evidence = f"It has {new.assertions:,} of them in place of {old.assertions:,}, so NDEBUG seems to be lost."
        yield Loss("assertions", "assertions", "assertions", evidence, is_grave=False)
    if old.offer.target and new.offer.target and old.offer.target.arches != new.offer.target.arches:
        return
    for feature in _VECTORS:
        yield from _lost_vectors(old, new, feature)
    if old.offer.platform == new.offer.platform:
        if old.gpu_users and not new.gpu_users:
            evidence = f"{old.name_of(min(old.gpu_users))} had it."
            yield Loss("GPU code", "GPU", "its GPU code", evidence, bool(old.gpu_users & new.binaries.keys()))
        yield from _lost_libraries(old, new)


def _lost_threads(old: Profile, new: Profile) -> Iterator[Loss]:
    """Yield the loss of OpenMP or TBB, unless the other of the two or threads of the code's own have replaced it.

    It is not grave if only some of the project's binaries have given threads up, or only some bundled ones.
    """
    if new.threading.keys() - old.threading.keys() or new.thread_starters - old.thread_starters:
        return
    stayed = (old.threading.keys() - new.threading.keys()) & new.binaries.keys()
    grave = {stem for stem in stayed if not any(new.is_own(user) >= new.is_own(stem) for user in new.threading)}
    if users := grave or stayed or (() if new.threading else old.threading):
        runtime = old.threading[user := min(users)]
        yield Loss("threads", runtime, runtime, f"{old.name_of(user)} ran on its threads.", bool(grave))


def _lost_vectors(old: Profile, new: Profile, feature: str) -> Iterator[Loss]:
    """Yield the loss of a vector extension's code, unless it has moved to another binary of the package."""
    before, now = old.vectors(feature), new.vectors(feature)
    lost = {
        stem: count
        for stem, count in before.items()
        # A few such instructions come with any runtime, and a large binary is only sampled.
        if count >= max(old.code[stem] // 2000, min(old.code[stem] // 500, 200), 4) and now[stem] <= count // 20
        # To stop requiring an extension of every processor is a repair.
        if not any(required_features(old.offer.package, binary) for binary in old.binaries[stem])
    }
    if lost and 2 * (now - before).total() < sum(lost.values()):
        stayed = lost.keys() & new.binaries.keys()
        holder = max(stayed or lost, key=lost.__getitem__)
        name = _VECTORS[feature][0]
        evidence = f"{old.name_of(holder)} had about {lost[holder]:,} such instructions."
        is_grave = bool(stayed) or any(map(baselines.names_a_cpu, lost))
        yield Loss("vector code", name, f"its {name} code", evidence, is_grave)


def _lost_libraries(old: Profile, new: Profile) -> Iterator[Loss]:
    """Yield each library that a binary used, and that is neither linked nor replaced nor compiled in now."""
    linked = {library for libraries in new.links.values() for library in libraries}
    found: dict[str, Loss] = {}
    for user in (user for user in old.links if user in new.links and not new.links[user].keys() - old.links[user]):
        for library, link in old.links[user].items():
            # A static library brings only the code that is used.
            least_growth = _code_size(link.found) // 20 if link.found else _SMALLEST_LIBRARY
            if library in linked or new.code[user] - old.code[user] > least_growth:
                continue
            used = _imported_from(link)
            names = (table for b in new.binaries[user] for table in (b.linkage.imports, b.linkage.exports))
            if used and not any(used & table.as_set() for table in names):
                evidence = f"{new.name_of(user)} no longer calls {min(used).decode(errors='replace')}."
                found[library] = Loss("linked library", library, f"the library {library}", evidence, is_grave=False)
    yield from found.values()


def _imported_from(link: Link) -> set[bytes]:
    """Return the symbols that a binary takes from a library. Of an ELF library outside, only versioned ones show."""
    linkage = link.binary.linkage
    if link.found:
        return linkage.imports.as_set() & link.found.linkage.exports.as_set()
    return {name for wanted in linkage.wanted if wanted.library == link.need.name for name in wanted.names.as_set()}
