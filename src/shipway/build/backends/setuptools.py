from shipway.build.backends.recipe import Recipe, Request


def configure(recipe: Recipe, request: Request) -> None:
    # setuptools-rust reads these.
    recipe.variables |= request.configuration.cargo_environment
    if request.on_windows:
        # There setuptools drives MSVC, and ignores CFLAGS. The compiler itself appends _CL_, and the linker _LINK_.
        recipe.add("_CL_", *request.configuration.msvc)
        if request.configuration.symbols:
            recipe.add("_LINK_", "/DEBUG")
        if request.configuration.symbols and request.configuration.optimized:
            recipe.add("_LINK_", "/OPT:REF", "/OPT:ICF")
    if not request.msvc:
        # Setting CFLAGS takes Python's own flags away, and extension modules rely on this one.
        recipe.add("CFLAGS", "-fwrapv")
        recipe.add("CXXFLAGS", "-fwrapv")
