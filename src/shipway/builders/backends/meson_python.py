from shipway.builders.backends.backend import Backend
from shipway.builders.backends.recipe import Recipe, Request
from shipway.pipeline.project import ProjectFiles, lookup


class MesonPython(Backend):
    modules = ("mesonpy",)
    cross_compiles = True
    finds_msvc = False
    reads_only_cc = True
    packs_only_commits = True

    def abi(self, files: ProjectFiles) -> str:
        return "abi3" if lookup(files.pyproject, "tool", "meson-python", "limited-api") else "cpython"

    def recipe(self, request: Request) -> Recipe:
        arguments = list(request.configuration.meson_arguments)
        if own := request.cell.config_settings.get("setup-args"):
            arguments.insert(0, own)
        if request.msvc:
            # Or Meson would take any MinGW that is on PATH.
            arguments.append("--vsenv")
        if request.cross_files:
            arguments.append(f"--cross-file={request.cross_files / 'meson.ini'}")
        return Recipe({"setup-args": arguments, "build-dir": [request.build_folder]})

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        return {"meson": recipe.config_settings["setup-args"]}


BACKEND = MesonPython()
