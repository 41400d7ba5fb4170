from shipway.build.backends.recipe import Recipe, Request


def configure(recipe: Recipe, request: Request) -> None:
    if request.msvc:
        # setuptools ignores CFLAGS with MSVC. The compiler itself appends _CL_, and the linker _LINK_.
        recipe.add("_CL_", *request.configuration.msvc)
        if request.configuration.symbols:
            recipe.add("_LINK_", "/DEBUG", *["/OPT:REF", "/OPT:ICF"] * request.configuration.optimized)
        return
    # Setting CFLAGS takes Python's own flags away, and extension modules rely on this one.
    recipe.add("CFLAGS", "-fwrapv")
    recipe.add("CXXFLAGS", "-fwrapv")
    # setuptools-rust reads these.
    recipe.variables |= request.configuration.cargo_environment
