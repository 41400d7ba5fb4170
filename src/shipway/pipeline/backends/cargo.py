"""Plain cargo, for libraries that no Python package holds. packages/libraries/carrier.py runs it."""

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec


class Cargo(Backend):
    modules = ()
    folder = ".shipway-carrier"
    builds_for_python = False
    compiles_rust = True

    def recipe(self, spec: BuildSpec) -> Recipe:
        """Return the variables that set cargo's profile, build folder and target."""
        configuration = spec.configuration
        variables = configuration.cargo_environment | {"CARGO_TARGET_DIR": spec.build_folder}
        # Where the runner has another processor, cargo would otherwise build for that.
        if (target := spec.cell.target.rust_target) and "CARGO_BUILD_TARGET" not in spec.cell.environment:
            variables["CARGO_BUILD_TARGET"] = target
        return Recipe({}, variables | {"SHIPWAY_CARGO_PROFILE": configuration.cargo_profile})

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        """Return cargo's profile and its settings from a recipe, for a plan to show."""
        profile = [f"{name}={value}" for name, value in recipe.variables.items() if name.startswith("CARGO_PROFILE_")]
        return {"cargo": ["--profile", recipe.variables["SHIPWAY_CARGO_PROFILE"], *profile]}
