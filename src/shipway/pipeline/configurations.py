"""What each configuration, such as Release or Debug, means to each toolchain."""

from typing import NamedTuple


class Configuration(NamedTuple):
    name: str
    optimized: bool
    symbols: bool
    gcc: tuple[str, ...]
    msvc: tuple[str, ...]
    """The flags added to setuptools' own /O2.

    MSVC would refuse /O1 or /O2 beside the /RTC1 with which CMake probes it.
    """
    meson: str
    cargo_level: str

    @property
    def meson_arguments(self) -> tuple[str, ...]:
        return (f"-Dbuildtype={self.meson}", f"-Db_ndebug={_boolean(self.optimized)}")

    @property
    def cargo_profile(self) -> str:
        return "release" if self.optimized else "dev"

    @property
    def cargo_environment(self) -> dict[str, str]:
        prefix = f"CARGO_PROFILE_{self.cargo_profile.upper()}"
        settings = {f"{prefix}_OPT_LEVEL": self.cargo_level, f"{prefix}_DEBUG": _boolean(self.symbols)}
        return settings | ({f"{prefix}_STRIP": "false"} if self.symbols else {})

    def dotnet_arguments(self, declared: tuple[str, ...], embed_symbols: bool, stated: str | None) -> tuple[str, ...]:
        """Return the dotnet arguments that select the MSBuild configuration, optimization and symbols.

        `declared` holds the configurations that the .NET project defines itself, and `stated` is the pipeline's
        `dotnet.configuration`.
        """
        # Under a name that it does not know, a project would skip its Release-only settings.
        own = self.name.casefold() in map(str.casefold, declared)
        name = stated or (self.name if own or not self.optimized else "Release")
        debug_type = "embedded" if embed_symbols else "portable"
        symbols = [
            f"-p:DebugType={debug_type}",
            f"-p:DebugSymbols={_boolean(self.symbols)}",
            f"-p:IncludeSymbols={_boolean(debug_type == 'portable')}",
        ]
        # A configuration without symbols needs nothing of the project: a package holds no PDB unless it asks for one.
        if not self.symbols:
            symbols = []
        return "-c", name, f"-p:Optimize={_boolean(self.optimized)}", *symbols, "-p:SymbolPackageFormat=snupkg"


def _boolean(value: bool) -> str:
    return "true" if value else "false"


CONFIGURATIONS = {
    configuration.name: configuration
    for configuration in (
        Configuration("Release", True, False, ("-O3", "-DNDEBUG"), ("/DNDEBUG",), "release", "3"),
        Configuration(
            "RelWithDebInfo", True, True, ("-O2", "-g", "-DNDEBUG"), ("/Z7", "/DNDEBUG"), "debugoptimized", "3"
        ),
        Configuration("MinSizeRel", True, False, ("-Os", "-DNDEBUG"), ("/Os", "/DNDEBUG"), "minsize", "s"),
        Configuration("Debug", False, True, ("-O0", "-g"), ("/Od", "/Z7"), "debug", "0"),
    )
}
