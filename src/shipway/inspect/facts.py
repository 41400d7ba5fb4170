"""The facts that inspection finds, as plain data that can be pickled. Rules read these, and never the files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from shipway.inspect.names import Names, NameTable

Verdict = Literal["optimized", "unoptimized", "mixed", "unknown"]


class Need(NamedTuple):
    name: str
    optional: bool = False
    """Whether the library is weak or delay-loaded, so that the binary loads without it."""


class Wanted(NamedTuple):
    """A group of imported symbols that the loader has to find."""

    library: str | None
    """The library that must export the symbols, or None if any loaded library may."""
    names: Names
    at_load: bool = True
    """Whether the symbols are resolved at load time, and not when each is first called."""


class Linkage(NamedTuple):
    """A binary's dynamic linking: its needed libraries, rpaths, exports, imports and minimum system versions."""

    needs: tuple[Need, ...] = ()
    search_paths: tuple[str, ...] = ()
    inherits_search_paths: bool = True
    """Whether rpaths pass from a binary to its dependencies.

    This is false for ELF's RUNPATH, which neither reaches a library's dependencies nor lets a parent's RPATH in.
    """
    own_name: str | None = None
    """The soname or the install name."""
    exports: Names = NameTable()
    imports: Names = NameTable()
    glibc: tuple[int, ...] | None = None
    macos: tuple[int, ...] | None = None
    libstdcxx: tuple[int, ...] | None = None
    wanted: tuple[Wanted, ...] = ()
    reexports: bool = False
    """Whether the binary also exports the symbols of another library."""
    modules: tuple[str, ...] = ()
    """The Python modules that the binary can initialize: what follows PyInit_ in its exports."""


class Layout(NamedTuple):
    """The properties of a binary for which a system's loader can refuse it."""

    executable_stack: bool = False
    fits_large_pages: bool = True
    """Whether the segments can be mapped with pages of 64 KiB."""
    signature: Literal["valid", "absent", "broken"] | None = None
    """The state of the code signature, which is checked only in an arm64 Mach-O file."""
    alignment: int | None = None
    """The smallest alignment that an ELF file's loadable segments state. Android's loader goes by it."""
    is_for_android: bool = False
    toolset: tuple[int, int] | None = None
    """The version of the linker that made a PE file. For Microsoft's C++ runtime, it is the runtime's own version."""


class CpuUse(NamedTuple):
    """A use of an instruction set extension, in code that no run-time test in this binary guards."""

    feature: str
    sign: Literal["declared", "start-up", "throughout", "untested"]
    evidence: str


class CpuFacts(NamedTuple):
    """The instruction set extensions that a binary needs, and whether it tests the processor."""

    uses: tuple[CpuUse, ...] = ()
    tests_cpu: bool = False
    """Whether the binary has a way to ask what the processor can do. Another binary may rely on its answer."""
    toolchain: str | None = None
    """The compiler that made the binary. It is identified only if `uses` is not empty."""


class Census(NamedTuple):
    """What a binary's code holds that a release can lose or gain unnoticed. A large binary's counts are estimates."""

    vectors: Mapping[str, int] = {}
    """The number of instructions of each vector extension, whether or not a test of the processor guards them."""
    assertions: int = 0
    """The number of calls to the C library's function for a failed assertion."""
    has_threading_runtime: bool = False
    """Whether the runtime of OpenMP or TBB is in the file itself."""


class Symbols(NamedTuple):
    embedded: bool = False
    """Whether the file itself holds debug info."""
    build_id: str | None = None
    """The id that ties the file to its symbols: a GNU build id, a PDB's GUID and age, or a Mach-O UUID."""
    size: int = 0
    """The bytes of debug info in the file."""


class Region(NamedTuple):
    """A run of neighbouring unoptimized functions."""

    address: int
    size: int
    position: float
    """The place where the run starts in the binary's code, from 0 to 1."""
    functions: int
    names: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()


class NativeCode(NamedTuple):
    verdict: Verdict
    evidence: str
    size: int = 0
    regions: tuple[Region, ...] = ()
    toolchain: str | None = None
    recorded_flags: str | None = None
    """The optimization level that the compiler recorded for an unoptimized source file."""
    unreadable: bool = False
    """Whether there is substantial code that shipway cannot judge."""
    by_design: tuple[str, ...] = ()
    """The titles of known third-party code in the binary that has to be, or always is, unoptimized."""


class PInvoke(NamedTuple):
    module: str
    entry_point: str
    method: str
    exact_spelling: bool
    unicode: bool


class ManagedCode(NamedTuple):
    verdict: Verdict
    evidence: str
    runs_code: bool
    """Whether the assembly has code that runs. Facades and reference assemblies have none."""
    configuration: str | None = None
    pinvokes: tuple[PInvoke, ...] = ()
    references: tuple[str, ...] = ()
    """The assemblies whose types this one uses."""
    resolves_imports: bool = False
    """Whether the assembly uses SetDllImportResolver to tell the runtime which library an import means."""
    calls_debug_assert: bool = False
    looks_up_exports: bool = False


class GpuTarget(NamedTuple):
    """A CUDA architecture that code was built for, such as sm_90a, or compute_80 for PTX."""

    number: int
    suffix: str
    ptx: bool

    def __str__(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self.number}{self.suffix}"


class DeviceCode(NamedTuple):
    """The verdict on whether a binary's GPU code is optimized, and the architectures that it was built for."""

    verdict: Verdict
    evidence: str
    targets: tuple[GpuTarget, ...] = ()
    units: tuple[tuple[GpuTarget, ...], ...] = ()
    """The distinct sets of targets that the fat binaries have."""
    accelerator: str = "cuda"
    causes: tuple[str, ...] = ()
    toolkits: tuple[int, ...] = ()
    """The major versions of CUDA that compiled the code, as far as they are recorded."""


@dataclass(frozen=True)
class Binary:
    """The facts about one binary file or, for a universal Mach-O file, one slice of it."""

    path: str
    format: str
    arch: str
    kind: str
    """One of "library", "executable", "object", "symbols" and "device"."""
    size: int
    os: str | None = None
    linkage: Linkage = field(default_factory=Linkage)
    symbols: Symbols = field(default_factory=Symbols)
    native: NativeCode | None = None
    managed: ManagedCode | None = None
    device: DeviceCode | None = None
    nested: bool = False
    """Whether the binary lies in an archive inside the package, where no loader looks."""
    layout: Layout = field(default_factory=Layout)
    cpu: CpuFacts | None = None
    """The binary's needs of the processor, or None if its instructions were not examined."""
    census: Census = field(default_factory=Census)
    float_mode: str | None = None
    """A description of how the start-up code changes the floating-point mode, if it does."""
    instrumentation: tuple[str, ...] = ()
    """The kinds of instrumentation that were compiled in, as inspect/instrumentation.py names them."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def loadable(self) -> bool:
        """Whether this is a library or an executable that does not lie inside a nested archive."""
        return self.kind in ("library", "executable") and not self.nested


class SymbolFile(NamedTuple):
    path: str
    build_id: str | None
    failure: NativeCode | None = None
    """The verdict on its binary, where the debug info shows a source file that is unoptimized."""


class Problem(NamedTuple):
    path: str | None
    cause: str


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    tags: tuple[str, ...] = ()
    """The platform tags in a wheel's name."""
    requires: tuple[str, ...] = ()
    dependencies: tuple[tuple[str, str], ...] = ()
    """A NuGet package's dependencies, as id and version range."""
    core: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """A Python package's metadata fields, or a nuspec's, by their names in lower case."""
    wheel: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The fields of a wheel's WHEEL file, by their names in lower case."""
    source: bytes = field(default=b"", repr=False)
    """The METADATA, PKG-INFO or nuspec file as it is stored."""
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    """The further files that an index reads: a wheel's entry_points.txt, or those that a nuspec declares, by path."""


class RecordCheck(NamedTuple):
    """The paths on which a wheel's RECORD and its members disagree."""

    unlisted: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    altered: tuple[str, ...] = ()
    """The members that RECORD lists with another hash or size."""
    unhashed: tuple[str, ...] = ()
    """The members that RECORD lists with no hash, or with one that the format forbids."""
    damage: str | None = None
    has_blank_lines: bool = False


class Leak(NamedTuple):
    """A member that holds the value of a known secret."""

    path: str
    secret: str
    """The name of the secret's variable, and never its value."""


@dataclass(frozen=True)
class Artifact:
    file: Path
    kind: str
    """The kind of file, as pipeline/kinds.py names it."""
    size: int
    metadata: Metadata | None = None
    members: tuple[str, ...] = ()
    binaries: tuple[Binary, ...] = ()
    problems: tuple[Problem, ...] = ()
    symbol_files: tuple[SymbolFile, ...] = ()
    unpacked_size: int = 0
    record: RecordCheck = field(default_factory=RecordCheck)
    label: str | None = None
    """The name under which the file is reported, such as its path in the folder that was given."""
    lfs_pointers: tuple[str, ...] = ()
    """The members that are Git LFS pointers, and not the files that these stand for."""
    executable_members: frozenset[str] = frozenset()
    """The members that installers make executable."""
    irregularity: str | None = None
    """The first thing in the archive's structure that installers accept, and that its public index does not."""
    encrypted_code: tuple[str, ...] = ()
    """The Python files that have the marks of PyArmor or SourceDefender."""
    leaks: tuple[Leak, ...] = ()

    @property
    def name(self) -> str:
        return self.label or self.file.name
