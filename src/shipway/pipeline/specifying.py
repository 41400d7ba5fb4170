"""Make a cell's BuildSpec from the pipeline, with the flags of its configuration, backend and accelerator."""

from dataclasses import replace

from shipway.pipeline import pytorch, tuning
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.building import as_built, backend_of, runs_steps, steps_cell
from shipway.pipeline.cells.nuget import dotnet_flags
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.pins import LINKS
from shipway.pipeline.recipe import Recipe, compiler_flags
from shipway.pipeline.release import Release
from shipway.pipeline.spec import CONTAINER_WITNESS, BuildSpec, Toolchain

# Any setting that is not listed here counts for the cache, a new one too.
_ALREADY_IN_THE_CELL = (
    "project python abi platforms builder exclude overrides cmake environment config_settings before build_from"
)
_READ_AFTER_THE_BUILD = "baseline sdist prove_sdist smoke benchmarks trials exports waivers publish ci"
_LEFT_OUT = {
    name: Settings.model_fields[name].default for name in f"{_ALREADY_IN_THE_CELL} {_READ_AFTER_THE_BUILD}".split()
}
_LIBRARY_PATHS = {"linux": "LD_LIBRARY_PATH", "macos": "DYLD_LIBRARY_PATH", "windows": "PATH"}


def specify(release: Release, planned: Cell) -> BuildSpec:
    """Return the part of a cell's specification that is the same on every machine."""
    release = release.of_variant(planned.variant)
    cell = as_built(planned)
    spec = _without_steps(release, cell, backend_of(cell, release))
    if backend_named(spec.backend).builds_for_python and (cell.traits.builds_code or cell.traits.holds_sources):
        spec = replace(spec, against=release.built_against(cell.variant))
    steps = release.steps(cell.variant, cell.platform, planned.python) if runs_steps(cell, release) else []
    if steps or (cell.traits.builds_code and "{prefix}" in str([cell.environment, cell.cmake])):
        shared = _without_steps(release, steps_cell(cell, any(step.python for step in steps)), "shipway-steps")
        if release.settings.pgo and cell.compiles:
            # Each wheel has a profile of its own, so it shares no libraries.
            shared = replace(shared, cell=replace(shared.cell, id=f"steps-{cell.id}"))
        spec = replace(spec, steps=replace(shared, commands=tuple(step.run for step in steps)))
    return with_toolchain(spec, Toolchain())


def _without_steps(release: Release, cell: Cell, backend: str) -> BuildSpec:
    """Return a cell's bare specification, with no steps and no recipe yet.

    It has the backend, the libraries not to bundle, and the macOS deployment target.
    """
    spec = BuildSpec(cell, _narrowed(release, cell), backend)
    if not cell.compiles:
        return spec
    # Bundling a GPU's runtime would make the wheel outgrow an index.
    accelerator = ACCELERATORS.get(cell.accelerator or "")
    runtime = accelerator.unbundled(cell.target) if accelerator else ()
    target = cell.environment.get("MACOSX_DEPLOYMENT_TARGET") if cell.target.oldest_macos else None
    return replace(
        spec, unbundled=(*runtime, *release.settings.external), deployment_target=target or cell.target.oldest_macos
    )


def _narrowed(release: Release, cell: Cell) -> Release:
    """Return the release without the settings that cannot affect the cell's package.

    Editing those settings then rebuilds nothing.
    """
    every = release.settings.variants
    # Any variant's settings can affect a NuGet package.
    # A label's properties follow from the baseline, and from the other labels.
    has_label = cell.variant is not None and every[cell.variant].label is not None
    read = every if cell.traits.is_restored_by_dotnet or has_label else filter(None, [cell.variant])
    variants = {name: every[name].model_copy(update={"publish": None, "baseline": ()}) for name in read}
    if has_label:
        variants = {name: variants[name].model_copy(update={"baseline": release.baselines_of(name)}) for name in read}
    dotnet = release.settings.dotnet if cell.traits.reads_dotnet else None
    return replace(
        release,
        settings=release.settings.model_copy(update=_LEFT_OUT | {"variants": variants, "dotnet": dotnet}),
        dotnet=release.dotnet if dotnet else None,
        projects={name: release.projects[name] for name in variants if name in release.projects},
        siblings={},
    )


def with_toolchain(spec: BuildSpec, toolchain: Toolchain) -> BuildSpec:
    spec = replace(spec, toolchain=toolchain)
    cell = spec.cell
    backend = backend_named(spec.backend)
    recipe = Recipe({key: [value] for key, value in cell.config_settings.items()})
    if cell.compiles:
        recipe = recipe.then(_for_any_compiler(spec)).then(backend.recipe(spec)).then(_for_the_prefix(spec))
        recipe = recipe.then(_for_the_dependencies(spec)).then(tuning.link_time(spec))
        if not backend.takes_cmake_defines:
            # This is the convention by which build scripts pass arguments on to CMake.
            recipe = recipe.then(Recipe(flags={"CMAKE_ARGS": [f"-D{k}={v}" for k, v in cell.cmake.items()]}))
    return replace(spec, recipe=recipe.then(toolchain.recipe))


def _for_any_compiler(spec: BuildSpec) -> Recipe:
    """Return the build type and the compiler, linker and GPU flags that every backend gets.

    Any backend can start make, CMake or nvcc for a bundled library.
    """
    recipe = Recipe(variables={"CMAKE_BUILD_TYPE": spec.configuration.name})
    if spec.deployment_target and not spec.toolchain.cross_files:
        recipe = recipe.then(Recipe(variables={"MACOSX_DEPLOYMENT_TARGET": spec.deployment_target}))
    if accelerator := ACCELERATORS.get(spec.cell.accelerator or ""):
        recipe = recipe.then(accelerator.recipe(spec.cell, spec.configuration, spec.on_windows))
        recipe = recipe.then(pytorch.cuda_recipe(spec))
    if spec.toolchain.msvc:
        return recipe
    # The build id ties a binary to the DWARF that is split from it.
    linker = (
        ["-Wl,--build-id=sha1"] if spec.cell.target.os in ("linux", "android") else ["-Wl,--build-id"] * spec.on_windows
    )
    return recipe.then(Recipe(flags={"LDFLAGS": linker})).then(compiler_flags(*spec.configuration.gcc))


def _for_the_dependencies(spec: BuildSpec) -> Recipe:
    """Return the search paths with which CMake and the linker find the `build-against` dependencies.

    Those lie outside the build environment. The backend's Python is also told where to record which versions it had.
    """
    if spec.against_folder is None:
        return Recipe()
    folder = spec.places["against"]
    paths = {"CMAKE_PREFIX_PATH": [folder, *(f"{folder}/{pin.name.replace('-', '_')}" for pin in spec.against)]}
    paths |= {"LIBRARY_PATH": [f"{folder}/{LINKS}"]} if spec.cell.target.os == "linux" else {}
    witness = CONTAINER_WITNESS if spec.in_container else spec.work / "witness"
    # A CPU variant must not change with the GPU of the machine that builds it.
    no_gpus = {} if spec.cell.accelerator else {"SHIPWAY_GPUS": "none"}
    return Recipe(variables={"SHIPWAY_WITNESS": witness.as_posix(), **no_gpus}, paths=paths)


def _for_the_prefix(spec: BuildSpec) -> Recipe:
    """Return the paths and flags with which compilers, linkers, programs and repair tools find what steps installed."""
    if spec.prefix is None:
        return Recipe()
    prefix = spec.places["prefix"]
    system = spec.cell.target.os
    libraries = [f"{prefix}/lib", f"{prefix}/lib64"]
    descriptions = [f"{folder}/pkgconfig" for folder in (*libraries, f"{prefix}/share")]
    recipe = Recipe(paths={"CMAKE_PREFIX_PATH": [prefix], "PKG_CONFIG_PATH": descriptions})
    if spec.toolchain.cross_files:
        # zig fails on a folder that is absent, and this machine's libraries are of no use to the target.
        linker = [f"-L{libraries[0]}", *(["-Wl,-rpath,@loader_path"] if system == "macos" else [])]
        recipe = recipe.then(Recipe(variables={"PKG_CONFIG_LIBDIR": descriptions[0]}))
    else:
        linker = [f"-L{folder}" for folder in libraries]
        recipe = recipe.then(Recipe(paths={"PATH": [f"{prefix}/bin"]}))
        recipe = recipe.then(Recipe(paths={_LIBRARY_PATHS[spec.cell.target.built_on]: libraries}))
    if spec.toolchain.msvc:
        return recipe.then(Recipe(paths={"INCLUDE": [f"{prefix}/include"], "LIB": libraries}))
    return recipe.then(Recipe(flags={"LDFLAGS": linker})).then(compiler_flags(f"-I{prefix}/include"))


def shown_flags(spec: BuildSpec) -> dict[str, list[str]]:
    """Return the flags as a plan shows them, by the tool that reads them. Windows has some for MSVC too."""
    if not spec.cell.compiles:
        return dotnet_flags(spec.cell, spec.release)
    recipe = spec.recipe
    shown = {"cc": spec.recipe.flags["CFLAGS"]}
    if spec.cell.target.os == "windows":
        recipe = with_toolchain(spec, Toolchain(msvc=True)).recipe
        shown["msvc"] = recipe.flags.get("_CL_", [])
    if defines := recipe.flags.get("CMAKE_ARGS"):
        shown["cmake"] = [f"-DCMAKE_BUILD_TYPE={recipe.variables['CMAKE_BUILD_TYPE']}", *defines]
    accelerator = ACCELERATORS.get(spec.cell.accelerator or "")
    return (
        shown
        | backend_named(spec.backend).shown_flags(recipe)
        | (accelerator.shown_flags(recipe) if accelerator else {})
    )
