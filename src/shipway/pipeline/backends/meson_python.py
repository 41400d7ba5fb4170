"""The meson-python backend."""

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.project import ProjectFiles, lookup
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec


class MesonPython(Backend):
    modules = ("mesonpy",)
    compiles = "always"
    needs_cross_file = True
    cross_compiles = True
    finds_msvc = False
    reads_only_cc = True
    packs_only_commits = True

    def abi(self, files: ProjectFiles) -> str:
        return "abi3" if lookup(files.pyproject, "tool", "meson-python", "limited-api") else "cpython"

    def recipe(self, spec: BuildSpec) -> Recipe:
        arguments = list(spec.configuration.meson_arguments)
        if own := spec.cell.config_settings.get("setup-args"):
            arguments.insert(0, own)
        if spec.toolchain.msvc:
            # Without this, Meson would take any MinGW that is on PATH.
            arguments.append("--vsenv")
        if spec.toolchain.cross_files:
            arguments.append(f"--cross-file={spec.toolchain.cross_files / 'meson.ini'}")
        return Recipe({"setup-args": arguments, "build-dir": [spec.build_folder]})

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        return {"meson": recipe.config_settings["setup-args"]}
