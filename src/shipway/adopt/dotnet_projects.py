"""What MSBuild says of a repository's .NET projects."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from shipway.builders import msbuild
from shipway.child_environment import Role, child_environment
from shipway.errors import BuildError
from shipway.host import dotnet_sdk
from shipway.host.processes import Log

_PROPERTIES = ("PackageId", "PackageVersion", "IsPackable", "IsTestProject", "OutputType", "NuspecFile")
_ITEMS = ("Compile", "ProjectReference", "PackageReference", "None", "Content")


@cache
def evaluate_all(folder: Path, names: tuple[str, ...]) -> dict[str, msbuild.Evaluation]:
    """Return MSBuild's answer for each of these project files that it can evaluate. Nothing is restored or built."""
    if not dotnet_sdk.can_get_dotnet():
        return {}
    program = dotnet_sdk.dotnet(Log())
    environment = dotnet_sdk.dotnet_environment(program, child_environment(Role.BUILD))

    def evaluate(name: str) -> msbuild.Evaluation | None:
        command = [program, "msbuild", str(folder / name), "-p:Configuration=Release"]
        try:
            # Outside the repository no global.json applies, and any SDK can answer these questions.
            outside = Path(tempfile.gettempdir())
            return msbuild.evaluate(lambda words: Log().run(command + words, outside, environment), _PROPERTIES, _ITEMS)
        except BuildError:
            return None

    with ThreadPoolExecutor(4) as pool:
        return {name: answer for name, answer in zip(names, pool.map(evaluate, names), strict=True) if answer}


def is_packable(project: msbuild.Evaluation) -> bool:
    """Return whether a project makes a package that others refer to, as opposed to a program or a test."""
    is_a_program = project.properties["OutputType"].lower().endswith("exe")
    return project.properties["IsPackable"].lower() == "true" and not (is_a_program or project.is_test)


def packed_files(project: msbuild.Evaluation) -> dict[Path, str]:
    """Map each further file that a project packs, whether or not it exists yet, to its place in the package."""
    by_default = {"None": "false", "Content": "true"}
    packed = (
        i for kind, usual in by_default.items() for i in project.items[kind] if i.get("Pack", usual).lower() == "true"
    )
    return {Path(item["FullPath"]).resolve(): item.get("PackagePath", "").replace("\\", "/") for item in packed}
