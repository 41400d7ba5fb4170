"""The kinds of file that shipway makes and reads, and how each is treated."""

from typing import NamedTuple

from shipway.errors import UsageError, unknown_word

# These are shipway's own files in an output folder.
MANIFEST = "manifest.json"
CHECKSUMS = "SHA256SUMS"
REPORT = "report.html"
RECEIPT = "receipt.json"
# The file in a nightly wheel's .dist-info that names its commit.
REVISION = "revision.txt"
# The file in a merged wheel's .dist-info that lists the files of each merged variant.
MERGED = "merged.json"
# The lock file in a folder that is a destination.
FOLDER_LOCK = ".shipway.lock"


class Kind(NamedTuple):
    name: str
    suffix: str | None = None
    ecosystem: str | None = None
    """The ecosystem that the file is uploaded to, "python" or "nuget", or None if it is never uploaded."""
    upload_stage: int = 0
    inspected: bool = True
    holds_code: bool = False
    """Whether the file can hold compiled code. The gate can pass only if it has seen one such file."""
    holds_symbols: bool = False
    folder: str | None = None
    """The subfolder of the output folder that holds such files."""

    # The rest is about the cells that make such a file.
    builds_code: bool = False
    """Whether the cell is built from the project's code, after the steps, on a CI runner that has to fit it."""
    holds_sources: bool = False
    """Whether the package holds the sources, from which users build a wheel."""
    is_installed_by_pip: bool = False
    is_restored_by_dotnet: bool = False
    """Whether this is a NuGet package. CI packs all of them in the one job that follows the build matrix."""
    reads_dotnet: bool = False
    """Whether the settings under `dotnet` affect the package."""
    is_carried: bool = False
    """Whether the cell's libraries travel in a wheel that is never published, so that every builder can build them."""

    @property
    def is_uploaded(self) -> bool:
        return self.ecosystem is not None

    @property
    def fills_a_cell(self) -> bool:
        """Return whether the file is a cell's main product, as opposed to a file that goes with it."""
        return bool(self.suffix) and not self.holds_symbols


# An sdist goes up after all wheels, or pip would try to build it meanwhile.
KINDS = {
    kind.name: kind
    for kind in (
        Kind("wheel", ".whl", "python", 1, holds_code=True, builds_code=True, is_installed_by_pip=True),
        # The wheel of a merged variant. The gate reads its files in the wheel that they go into.
        Kind("part", ".whlpart", inspected=False, folder="parts", builds_code=True),
        Kind("sdist", ".tar.gz", "python", 2, holds_sources=True),
        Kind(
            "libraries",
            ".libraries.zip",
            holds_code=True,
            folder="libraries",
            builds_code=True,
            reads_dotnet=True,
            is_carried=True,
        ),
        Kind("nuget", ".nupkg", "nuget", 0, holds_code=True, is_restored_by_dotnet=True, reads_dotnet=True),
        Kind("nuget-symbols", ".snupkg", "nuget", 0, holds_symbols=True),
        Kind("symbols", ".symbols.zip", holds_symbols=True, folder="symbols"),
        Kind("signature", inspected=False),
        Kind("archive", holds_code=True),
        Kind("binary", holds_code=True),
        # The `before` commands run as a cell that no plan lists, and that makes no file.
        Kind("steps", inspected=False, builds_code=True),
    )
}


# These kinds have a wheel's metadata and tags.
IN_WHEEL_FORMAT = ("wheel", "libraries")


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise UsageError(unknown_word("kind of file", name, KINDS))
    return KINDS[name]


def kind_by_suffix(file_name: str) -> Kind | None:
    return next((kind for kind in KINDS.values() if kind.suffix and file_name.lower().endswith(kind.suffix)), None)


def kind_in_an_output_folder(file_name: str) -> Kind:
    return kind_by_suffix(file_name) or KINDS["signature"]


def kinds_of(ecosystem: str) -> list[str]:
    return [kind.name for kind in KINDS.values() if kind.ecosystem == ecosystem]
