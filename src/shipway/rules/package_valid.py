import re
from collections.abc import Iterator
from itertools import product

from packaging.utils import canonicalize_name

from shipway.inspect.facts import Binary
from shipway.rules import nuget_format, wheel_format
from shipway.rules.rule import Context, Finding, Package, Rule, Severity
from shipway.rules.targets import runtime_id_of
from shipway.wording import some

FIXES = {
    "RECORD": "pack the wheel with `wheel pack` after any edit, which writes RECORD again",
    "tags": "change a wheel's tags with `wheel tags`, and never by renaming the file",
    "name": "give the file the name that its builder gave it, or correct the project's metadata and build again",
    "layout": "correct what the project packs, and build again",
    "metadata": "correct the project's metadata, and build again",
    "runtime id": "use a portable runtime id that fits the code, such as linux-x64, win-x64 or osx-arm64",
    "Git LFS": "run `git lfs install` and `git lfs pull` in the checkout, and build again",
    "two copies": "take the library out of what the wrapper's project packs",
    "contents": "see which packages the build backend is told to pack. If the wheel is meant to be empty, waive this",
    "tests": "leave the tests out of the wheel, or move them into the project's own package",
    "executable bit": "run chmod +x on it before it is packed. CI artifacts and zip tools often drop that bit",
    "requirements": "give all wheels the same requirements, with markers such as sys_platform for what differs",
    "build files": "name the file after the package's id",
}


_SHOWN = 200
_FORMATS = {"wheel": wheel_format.faults, "nuget": nuget_format.faults}


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each fault in a package's format or contents that would trouble an installer or an index."""
    for package in context.packages:
        artifact = package.artifact
        yield from _lfs_pointers(package)
        if artifact.kind not in _FORMATS or any(problem.path is None for problem in artifact.problems):
            continue
        for number, (case, message, detail, path, severity) in enumerate(_FORMATS[artifact.kind](artifact)):
            yield package.finding(severity, path, message, FIXES[case], detail, symbol=case, merges=number >= _SHOWN)
        yield from _second_copies(context, package)
    yield from _differing_requirements(context)


def _differing_requirements(context: Context) -> Iterator[Finding]:
    """Yield a warning for each wheel whose requirements differ from those of the first wheel of its name and version.

    Tools that write lock files read one wheel's requirements, and assume them for every platform.
    """
    firsts: dict[tuple[str, str], tuple[Package, set[str]]] = {}
    for package in context.packages:
        if (
            package.artifact.kind == "wheel"
            and (metadata := package.artifact.metadata)
            and not package.artifact.problems
        ):
            own = {re.sub(r"[\s()]", "", text).replace("'", '"').lower() for text in metadata.requires}
            first, theirs = firsts.setdefault((canonicalize_name(metadata.name), metadata.version), (package, own))
            if differing := sorted(own ^ theirs):
                message = "Wheels of one release have different requirements, and uv and Poetry read only one's."
                detail = f"Compared with {first.artifact.name}: {some(differing)}."
                yield package.finding("warning", None, message, FIXES["requirements"], detail, symbol="requirements")


def _lfs_pointers(package: Package) -> Iterator[Finding]:
    # An sdist often has test data that no build reads.
    severity: Severity = "warning" if package.artifact.kind == "sdist" else "error"
    message = "This is a Git LFS pointer, and not the file that it stands for."
    for path in package.artifact.lfs_pointers:
        yield package.finding(severity, path, message, FIXES["Git LFS"], symbol="Git LFS")


def _subfolder(path: str) -> str:
    return path.partition("/native/")[2].rpartition("/")[0]


def _second_copies(context: Context, package: Package) -> Iterator[Finding]:
    """Yield a finding for each native library that both a NuGet package and one of its dependencies ship."""
    has_targets = any(name.startswith("build") and name.endswith(".targets") for name in package.artifact.members)
    for other in context.dependencies_of(package):
        for binary, copy in product(_native_binaries(package), _native_binaries(other)):
            places = {runtime_id_of(binary.path), runtime_id_of(copy.path)} - {None}
            # The SDK puts the libraries of subfolders together, unless a package's targets keep them apart.
            is_apart = has_targets and _subfolder(binary.path) not in ("", _subfolder(copy.path))
            if (binary.name, binary.arch) == (copy.name, copy.arch) and len(places) < 2 and not is_apart:
                differs = (copy.size, copy.symbols.build_id) != (binary.size, binary.symbols.build_id)
                severity: Severity = "error" if differs and context.release else "warning"
                message = f"{other.artifact.name} also ships this library, and a consumer gets either one."
                detail = f"It is {copy.path} there."
                yield package.finding(severity, binary, message, FIXES["two copies"], detail, symbol="two copies")


def _native_binaries(package: Package) -> list[Binary]:
    return [binary for binary in package.artifact.binaries if binary.loadable and not binary.managed]


RULE = Rule(
    "an installer or an index would refuse or misread the package",
    """A wheel that is edited or renamed after it was built often installs with one tool and not with another. RECORD
    has to list every member, with its hash and size. The file's name, the .dist-info folder, METADATA and WHEEL have
    to agree, requirements have to parse, and no path may leave the package. Tags that differ from WHEEL's only in the
    oldest system or Python are a warning, as installers go by the name. A NuGet package needs one nuspec, a valid id
    and version, the icon, readme and licence that it declares, and runtime ids that .NET still resolves and that fit
    their code. A library should not ship both in a package and in one that it depends on. A Git LFS pointer in
    place of a file is an error, and in an sdist a warning. These are warnings too: a wheel with nothing to import or
    run, a program without its executable bit, a top-level `tests` package, wheels of one release whose requirements
    differ, and MSBuild files that NuGet never imports.""",
    FIXES,
    check,
)
