from shipway.build.backends.recipe import Recipe, Request


def configure(recipe: Recipe, request: Request) -> None:
    configuration = request.configuration
    recipe.variables |= configuration.cargo_environment | {"CARGO_TARGET_DIR": request.build_folder}
    if configuration.symbols:
        recipe.variables["MATURIN_STRIP"] = "false"
    # maturin reads the variable only where the setting is absent.
    if own := recipe.config_settings.get("build-args"):
        own[-1] += f" --profile {configuration.cargo_profile}"
    else:
        recipe.add("MATURIN_PEP517_ARGS", "--profile", configuration.cargo_profile)
