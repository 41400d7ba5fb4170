"""The setuptools backend."""

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.recipe import Recipe, compiler_flags
from shipway.pipeline.spec import BuildSpec


class Setuptools(Backend):
    modules = ("setuptools.build_meta", "setuptools.build_meta:__legacy__", "scikit_build_core.setuptools.build_meta")
    compiles = "what is declared"
    discovers_packages = True
    cross_compiles = True
    reads_only_cc = True

    def recipe(self, spec: BuildSpec) -> Recipe:
        configuration = spec.configuration
        flags = {}
        if spec.on_windows:
            # On Windows setuptools drives MSVC, and ignores CFLAGS. The compiler appends _CL_, and the linker _LINK_.
            flags["_CL_"] = list(configuration.msvc)
            if configuration.symbols:
                flags["_LINK_"] = ["/DEBUG", "/OPT:REF", "/OPT:ICF"] if configuration.optimized else ["/DEBUG"]
        # The variables are for setuptools-rust.
        recipe = Recipe({}, configuration.cargo_environment, flags)
        # Setting CFLAGS takes Python's own flags away, and extension modules rely on this one.
        return recipe if spec.toolchain.msvc else recipe.then(compiler_flags("-fwrapv"))
