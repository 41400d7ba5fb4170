"""The maturin backend, for Rust extensions."""

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.project import ProjectFiles, lookup, read_toml
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec


class Maturin(Backend):
    modules = ("maturin",)
    compiles = "always"
    compiles_rust = True

    def abi(self, files: ProjectFiles) -> str:
        """Return "none" for bin, cffi or uniffi bindings, "abi3" if that PyO3 feature is on, or else "cpython"."""
        own = lookup(files.pyproject, "tool", "maturin")
        if lookup(own, "bindings") in ("bin", "cffi", "uniffi"):
            return "none"
        cargo = read_toml(files.folder / str(lookup(own, "manifest-path") or "Cargo.toml"))
        features = [lookup(own, "features"), lookup(cargo, "dependencies", "pyo3", "features")]
        return "abi3" if "abi3" in str(features) else "cpython"

    def recipe(self, spec: BuildSpec) -> Recipe:
        configuration = spec.configuration
        variables = configuration.cargo_environment | {"CARGO_TARGET_DIR": spec.build_folder}
        if configuration.symbols:
            variables["MATURIN_STRIP"] = "false"
        # maturin reads MATURIN_PEP517_ARGS only if the config setting "build-args" is absent.
        if (own := spec.cell.config_settings.get("build-args")) is not None:
            return Recipe({"build-args": [f"{own} --profile {configuration.cargo_profile}"]}, variables)
        return Recipe({}, variables, {"MATURIN_PEP517_ARGS": ["--profile", configuration.cargo_profile]})

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        arguments = recipe.flags.get("MATURIN_PEP517_ARGS") or recipe.config_settings["build-args"][0].split()
        profile = [f"{name}={value}" for name, value in recipe.variables.items() if name.startswith("CARGO_PROFILE_")]
        return {"cargo": [*arguments, *profile]}
