"""What inspection finds out. Rules read these, and never the files. They are plain data, and can be pickled."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from shipway.inspect.names import Names, NameTable

Verdict = Literal["optimized", "unoptimized", "mixed", "unknown"]


class Need(NamedTuple):
    name: str
    optional: bool = False
    """Weak or delay-loaded: the binary loads without it."""


class Wanted(NamedTuple):
    """Symbols that the loader has to find."""

    library: str | None
    """None where any library that is loaded may have them."""
    names: Names
    at_load: bool = True
    """False if each is only looked for when it is first called."""


@dataclass(frozen=True)
class Linkage:
    needs: tuple[Need, ...] = ()
    search_paths: tuple[str, ...] = ()
    inherits_search_paths: bool = True
    """False for ELF's RUNPATH, which neither reaches a library's dependencies nor lets a parent's RPATH in."""
    own_name: str | None = None
    exports: Names = field(default_factory=NameTable)
    imports: Names = field(default_factory=NameTable)
    glibc: tuple[int, ...] | None = None
    macos: tuple[int, ...] | None = None
    libstdcxx: tuple[int, ...] | None = None
    wanted: tuple[Wanted, ...] = ()
    reexports: bool = False
    """It also offers the symbols of another library."""
    modules: tuple[str, ...] = ()
    """The Python modules that it can start: what follows PyInit_ in its exports."""


class Layout(NamedTuple):
    """What a system's loader can object to."""

    executable_stack: bool = False
    fits_large_pages: bool = True
    """Its segments can be mapped with pages of 64 KiB."""
    signature: Literal["valid", "absent", "broken"] | None = None
    """Only an arm64 Mach-O file's is checked."""
    alignment: int | None = None
    """The smallest that an ELF file's segments state. Android's loader goes by it."""
    is_for_android: bool = False
    toolset: tuple[int, int] | None = None
    """The version of the linker that made a PE file. For Microsoft's C++ runtime, it is the runtime's own version."""


class CpuUse(NamedTuple):
    """An extension of the instruction set, in code that no run-time test in this binary guards."""

    feature: str
    sign: Literal["declared", "start-up", "throughout", "untested"]
    evidence: str


class CpuFacts(NamedTuple):
    uses: tuple[CpuUse, ...] = ()
    tests_cpu: bool = False
    """It has a way to ask what the processor can do. Another binary may rely on its answer."""
    toolchain: str | None = None
    """Known only where there are uses."""


class Symbols(NamedTuple):
    embedded: bool = False
    """The file itself holds debug info."""
    build_id: str | None = None
    """What ties the file to its symbols: a GNU build id, a PDB's GUID and age, or a Mach-O UUID."""
    size: int = 0
    """The bytes of debug info in the file."""


@dataclass(frozen=True)
class Region:
    """A run of unoptimized functions."""

    address: int
    size: int
    position: float
    """Where it starts in the binary's code, from 0 to 1."""
    functions: int
    names: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()


@dataclass(frozen=True)
class NativeCode:
    verdict: Verdict
    evidence: str
    size: int = 0
    regions: tuple[Region, ...] = ()
    toolchain: str | None = None
    recorded_flags: str | None = None
    """What the compiler recorded for an unoptimized source file."""
    unreadable: bool = False
    """There is substantial code, and shipway cannot judge it."""
    by_design: tuple[str, ...] = ()
    """Known third-party code in it that has to be, or always is, unoptimized."""


@dataclass(frozen=True)
class PInvoke:
    module: str
    entry_point: str
    method: str
    exact_spelling: bool
    unicode: bool


@dataclass(frozen=True)
class ManagedCode:
    verdict: Verdict
    evidence: str
    runs_code: bool
    """False for facades and reference assemblies."""
    configuration: str | None = None
    pinvokes: tuple[PInvoke, ...] = ()
    references: tuple[str, ...] = ()
    """The assemblies whose types it uses."""
    resolves_imports: bool = False
    """It tells the runtime itself which library an import means."""
    calls_debug_assert: bool = False
    looks_up_exports: bool = False


class GpuTarget(NamedTuple):
    number: int
    suffix: str
    ptx: bool

    def __str__(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self.number}{self.suffix}"


@dataclass(frozen=True)
class DeviceCode:
    verdict: Verdict
    evidence: str
    targets: tuple[GpuTarget, ...] = ()
    units: tuple[tuple[GpuTarget, ...], ...] = ()
    """The distinct sets of targets that its fat binaries have."""
    accelerator: str = "cuda"
    causes: tuple[str, ...] = ()
    toolkits: tuple[int, ...] = ()
    """The major versions of CUDA that compiled it, as far as it tells."""


@dataclass(frozen=True)
class Binary:
    """One file or, for a universal Mach-O file, one slice of it."""

    path: str
    format: str
    arch: str
    kind: str
    """library, executable, object, symbols or device."""
    size: int
    os: str | None = None
    linkage: Linkage = Linkage()
    symbols: Symbols = field(default_factory=Symbols)
    native: NativeCode | None = None
    managed: ManagedCode | None = None
    device: DeviceCode | None = None
    nested: bool = False
    """It lies in an archive inside the package, where no loader looks."""
    layout: Layout = field(default_factory=Layout)
    cpu: CpuFacts | None = None
    """None where the processor's instructions are not read."""
    float_mode: str | None = None
    """How its start-up code changes the floating-point mode."""
    instrumentation: tuple[str, ...] = ()
    """Names from inspect/instrumentation.py."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def loadable(self) -> bool:
        return self.kind in ("library", "executable") and not self.nested


class SymbolFile(NamedTuple):
    path: str
    build_id: str | None
    failure: NativeCode | None = None
    """The verdict on its binary, where the debug info shows a source file that is unoptimized."""


class Problem(NamedTuple):
    """Something that could not be read."""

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
    generator: str | None = None
    core: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """A Python package's metadata fields, or a nuspec's, by their names in lower case."""
    wheel: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The same for a wheel's WHEEL file."""


class RecordCheck(NamedTuple):
    """Where a wheel's RECORD and its members disagree."""

    unlisted: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    altered: tuple[str, ...] = ()
    """Listed with another hash or size."""
    unhashed: tuple[str, ...] = ()
    """Listed with no hash, or with one that the format forbids."""
    damage: str | None = None


@dataclass(frozen=True)
class Artifact:
    file: Path
    kind: str
    """A name from pipeline/kinds.py."""
    size: int
    metadata: Metadata | None = None
    members: tuple[str, ...] = ()
    binaries: tuple[Binary, ...] = ()
    problems: tuple[Problem, ...] = ()
    symbol_files: tuple[SymbolFile, ...] = ()
    unpacked_size: int = 0
    record: RecordCheck = field(default_factory=RecordCheck)
    label: str | None = None
    """Its path in the folder that was given."""
    lfs_pointers: tuple[str, ...] = ()
    """The members that are Git LFS pointers, and not the files that these stand for."""
    executable_members: frozenset[str] = frozenset()
    """The members that installers make executable."""

    @property
    def name(self) -> str:
        return self.label or self.file.name
