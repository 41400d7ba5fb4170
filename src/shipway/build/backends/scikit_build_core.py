from shipway.build.backends.recipe import Recipe, Request


def configure(recipe: Recipe, request: Request) -> None:
    # As variables, these outrank both the project's table and its config-settings.
    recipe.variables |= {
        "SKBUILD_CMAKE_BUILD_TYPE": request.configuration.name,
        "SKBUILD_BUILD_DIR": request.build_folder,
    }
    if request.configuration.symbols or request.cross_files:
        recipe.variables["SKBUILD_INSTALL_STRIP"] = "false"
    recipe.config_settings |= {f"cmake.define.{name}": [value] for name, value in request.cell.cmake.items()}
    if request.cross_files:
        recipe.variables["CMAKE_GENERATOR"] = "Ninja"
