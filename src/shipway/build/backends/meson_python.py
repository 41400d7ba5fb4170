from shipway.build.backends.recipe import Recipe, Request


def configure(recipe: Recipe, request: Request) -> None:
    arguments = recipe.config_settings.setdefault("setup-args", [])
    arguments += request.configuration.meson_arguments
    if request.msvc:
        # Or Meson would take any MinGW that is on PATH.
        arguments.append("--vsenv")
    if request.cross_files:
        arguments.append(f"--cross-file={request.cross_files / 'meson.ini'}")
    recipe.config_settings["build-dir"] = [request.build_folder]
