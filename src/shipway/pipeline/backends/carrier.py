"""CMake, cargo or the project's own command, for libraries that no Python package holds.

A small build backend, carrier_hooks.py, runs the tool and returns its libraries as a wheel.
"""

import json
import posixpath
import re
from pathlib import Path

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec

_PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "carrier"\nbackend-path = ["."]\n'


class _Carrier(Backend):
    folder = ".shipway-carrier"
    builds_for_python = False

    def for_the_tool(self, spec: BuildSpec) -> Recipe:
        raise NotImplementedError

    def recipe(self, spec: BuildSpec) -> Recipe:
        dotnet = spec.release.settings.dotnet
        settings = {
            "tool": dotnet and dotnet.libraries_tool,
            "source": posixpath.join("..", (dotnet and (dotnet.cmake or dotnet.cargo)) or "."),
            "command": dotnet and dotnet.command,
            "name": re.sub(r"\W+", "_", spec.cell.name).lower(),
            "platform": spec.cell.target.python_platform,
            "data": [entry.from_ for entry in dotnet.files] if dotnet else [],
        }
        hooks = Path(__file__).with_name("carrier_hooks.py").read_text(encoding="utf-8")
        folder = spec.staged_root.relative_to(spec.work) / spec.subfolder / self.folder
        texts = {"pyproject.toml": _PYPROJECT, "carrier.py": hooks, "settings.json": json.dumps(settings)}
        files = {(folder / name).as_posix(): text for name, text in texts.items()}
        return self.for_the_tool(spec).then(Recipe(files=files))


class CMake(_Carrier):
    cross_compiles = True
    cross_compiles_on_windows = True
    finds_msvc = False

    def for_the_tool(self, spec: BuildSpec) -> Recipe:
        """Return CMake's generator and build folder, and the definitions for the rpath and macOS architectures."""
        generator = spec.cell.environment.get("CMAKE_GENERATOR", "Ninja")
        variables = {"CMAKE_GENERATOR": generator, "SHIPWAY_BUILD_FOLDER": spec.build_folder}
        # The libraries end up side by side, whether or not the project installs them.
        defines = {"CMAKE_BUILD_WITH_INSTALL_RPATH": "ON"}
        if origin := {"linux": "$ORIGIN", "macos": "@loader_path"}.get(spec.cell.target.os):
            defines["CMAKE_INSTALL_RPATH"] = origin
        if spec.cell.target.os == "macos" and spec.toolchain.cross_files is None:
            arch = spec.cell.target.python_platform.rpartition("-")[2]
            defines["CMAKE_OSX_ARCHITECTURES"] = "arm64;x86_64" if arch == "universal2" else arch
        return Recipe({}, variables, {"CMAKE_ARGS": [f"-D{name}={value}" for name, value in defines.items()]})


class Cargo(_Carrier):
    compiles_rust = True

    def for_the_tool(self, spec: BuildSpec) -> Recipe:
        configuration = spec.configuration
        variables = configuration.cargo_environment | {"CARGO_TARGET_DIR": spec.build_folder}
        # Where the runner has another processor, cargo would otherwise build for that.
        if (target := spec.cell.target.rust_target) and "CARGO_BUILD_TARGET" not in spec.cell.environment:
            variables["CARGO_BUILD_TARGET"] = target
        return Recipe({}, variables | {"SHIPWAY_CARGO_PROFILE": configuration.cargo_profile})

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        profile = [f"{name}={value}" for name, value in recipe.variables.items() if name.startswith("CARGO_PROFILE_")]
        return {"cargo": ["--profile", recipe.variables["SHIPWAY_CARGO_PROFILE"], *profile]}


class OwnCommand(_Carrier):
    cross_compiles = True
    finds_msvc = False
    reads_only_cc = True

    def for_the_tool(self, spec: BuildSpec) -> Recipe:
        own = {"SHIPWAY_RUNTIME_ID": spec.cell.target.runtime_id, "SHIPWAY_CONFIGURATION": spec.configuration.name}
        return Recipe({}, spec.configuration.cargo_environment | own)
