"""How compilers, linkers and repair tools find what the steps before the backend installed."""

from pathlib import PurePath

from shipway.builders.backends.recipe import Recipe, Request, compiler_flags


def library_folders(prefix: PurePath) -> list[str]:
    return [(prefix / name).as_posix() for name in ("lib", "lib64")]


def for_building(prefix: PurePath | None, request: Request) -> Recipe:
    if prefix is None:
        return Recipe()
    include, libraries = (prefix / "include").as_posix(), library_folders(prefix)
    descriptions = [f"{folder}/pkgconfig" for folder in (*libraries, (prefix / "share").as_posix())]
    paths = {"CMAKE_PREFIX_PATH": [prefix.as_posix()], "PKG_CONFIG_PATH": descriptions}
    if request.msvc:
        return Recipe(paths=paths | {"INCLUDE": [include], "LIB": libraries})
    linker = [f"-L{folder}" for folder in libraries]
    if request.cross_files is None:
        return Recipe(flags={"LDFLAGS": linker}, paths=paths).then(compiler_flags(f"-I{include}"))
    # zig fails on a folder that is absent, and this machine's libraries are of no use to the target.
    linker = linker[:1] + (["-Wl,-rpath,@loader_path"] if request.cell.target.os == "macos" else [])
    cross = Recipe(variables={"PKG_CONFIG_LIBDIR": descriptions[0]}, flags={"LDFLAGS": linker}, paths=paths)
    return cross.then(compiler_flags(f"-I{include}"))


def for_running(prefix: PurePath | None, system: str) -> Recipe:
    """For the repair tool, and for programs that a step built."""
    if prefix is None:
        return Recipe()
    programs = {"PATH": [(prefix / "bin").as_posix()]}
    variable = {"linux": "LD_LIBRARY_PATH", "macos": "DYLD_LIBRARY_PATH", "windows": "PATH"}[system]
    return Recipe(paths=programs).then(Recipe(paths={variable: library_folders(prefix)}))
