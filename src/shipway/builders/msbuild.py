"""Run the .NET SDK on a staged project, and change a staged project file."""

import json
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from shipway.builders.job import BuildRequest, Job
from shipway.host import dotnet_sdk
from shipway.host.dotnet_sdk import feed_credentials
from shipway.host.processes import Log
from shipway.pipeline.msbuild import parse
from shipway.pipeline.spec import Toolchain

Group = tuple[str, Sequence[tuple[str, Mapping[str, str], str | None]]]
"""An MSBuild group: its tag, PropertyGroup or ItemGroup, and the name, attributes and text of each element in it."""


class Evaluation(NamedTuple):
    properties: dict[str, str]
    items: dict[str, list[dict[str, str]]]
    """The metadata of each item, by the kind of item."""

    @property
    def references(self) -> list[Path]:
        used = (i for i in self.items["ProjectReference"] if i.get("ReferenceOutputAssembly", "").lower() != "false")
        return [Path(item["FullPath"]).resolve() for item in used]

    @property
    def packages(self) -> list[str]:
        return [item["Identity"].lower() for item in self.items["PackageReference"]]

    @property
    def is_test(self) -> bool:
        return "microsoft.net.test.sdk" in self.packages or self.properties["IsTestProject"].lower() == "true"


def literal(text: str) -> str:
    """Escape text with %XX, so that MSBuild reads it literally, in a project file and on the command line."""
    return re.sub(
        r"""[%$@;,'"*?\\\s]""", lambda found: f"%{ord(found[0]):02X}" if found[0].isascii() else found[0], text
    )


def response_file(properties: Mapping[str, str], folder: Path) -> str:
    """Write MSBuild properties to a response file in `folder`, and return the @file argument that names it.

    That keeps their values out of the argument list.
    """
    file = folder / "properties.rsp"
    file.write_text("".join(f'-p:{name}="{literal(value)}"\n' for name, value in properties.items()), "utf-8-sig")
    return f"@{file}"


def toolchain(request: BuildRequest) -> Toolchain:
    dotnet = request.release.settings.dotnet
    sources = request.sources
    wrapper = sources.project_folder / (dotnet.project if dotnet else ".")
    return Toolchain(programs={"dotnet": dotnet_sdk.dotnet(request.log, wrapper.parent)})


def run(job: Job, verb: str, project: str, arguments: Sequence[str | Path]) -> None:
    program = job.spec.toolchain.programs["dotnet"]
    file = job.project / project
    dotnet = job.release.settings.dotnet
    environment = dotnet_sdk.dotnet_environment(program, job.environment())
    if (job.work / "packages").is_dir():
        environment["NUGET_PACKAGES"] = str(job.work / "packages")
    properties = response_file(dotnet.properties if dotnet else {}, job.work)
    run_dotnet(program, verb, file, [*arguments, properties], environment, job.log)


def run_dotnet(
    program: str, verb: str, project: Path, arguments: Sequence[str | Path], environment: Mapping[str, str], log: Log
) -> None:
    """Run `dotnet VERB` on a project file. Only the restore gets the credentials of private feeds.

    If there are any, it runs first and by itself, with the -c, -p: and @file among the `arguments`.
    """
    words = list(map(str, arguments))
    credentials = feed_credentials(Path(environment.get("RestoreRootConfigDirectory", project.parent)))
    if credentials and verb == "msbuild" and "-restore" not in words:
        # A project that is only evaluated runs no target, but its SDK can come from a feed.
        environment = {**environment, **credentials}
    elif credentials:
        settings = [f"-p:Configuration={name}" for option, name in pairwise(words) if option == "-c"]
        settings += [word for word in words if word.startswith(("-p:", "@"))]
        log.run([program, "restore", project, *settings], project.parent, {**environment, **credentials})
        words = [word for word in words if word != "-restore"] if verb == "msbuild" else [*words, "--no-restore"]
    log.run([program, verb, project, *words], project.parent, environment)


def ask(job: Job, project: str, names: Sequence[str], arguments: Sequence[str] = ()) -> dict[str, str]:
    """Run MSBuild on a staged project file, and return the values of the named properties."""
    dotnet = job.release.settings.dotnet
    configuration = f"-p:Configuration={literal((dotnet and dotnet.configuration) or 'Release')}"
    return evaluate(lambda words: run(job, "msbuild", project, [*words, configuration, *arguments]), names).properties


def evaluate(msbuild: Callable[[list[str]], object], names: Sequence[str], kinds: Sequence[str] = ()) -> Evaluation:
    """Return the named properties and kinds of item. `msbuild` runs MSBuild on the project, with given options."""
    with tempfile.TemporaryDirectory(prefix="shipway-msbuild-") as scratch:
        file = Path(scratch, "answer")
        # With a single name, the answer would not be JSON.
        question = [f"-getProperty:{','.join([*names, 'MSBuildProjectName'])}", *(f"-getItem:{kind}" for kind in kinds)]
        msbuild([*question, f"-getResultOutputFile:{file}"])
        answer = json.loads(file.read_bytes())
    return Evaluation(answer["Properties"], answer.get("Items", {}))


def properties(values: Mapping[str, str]) -> Group:
    return "PropertyGroup", [(name, {}, literal(value)) for name, value in values.items()]


def edit(file: Path, first: Sequence[Group] = (), last: Sequence[Group] = ()) -> None:
    """Add groups at the start and at the end of a project file, which is created if it does not exist."""
    root = parse(file) if file.exists() else ElementTree.Element("Project")
    # Older projects have an XML namespace, which MSBuild does not need.
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    root[:0] = list(map(_element, first))
    root.extend(map(_element, last))
    ElementTree.ElementTree(root).write(file, encoding="utf-8")


def _element(group: Group) -> ElementTree.Element:
    element = ElementTree.Element(group[0])
    for name, attributes, text in group[1]:
        ElementTree.SubElement(element, name, dict(attributes)).text = text
    return element


def pinned(versions: Mapping[str, str]) -> Group:
    """Return an ItemGroup that sets a project's references to these packages, if it has any, to these versions."""
    central = "'$(ManagePackageVersionsCentrally)' == 'true'"
    return "ItemGroup", [
        (kind, {"Update": name, "Version": version, "Condition": condition}, None)
        for name, version in versions.items()
        for kind, condition in (("PackageReference", f"!({central})"), ("PackageVersion", central))
    ]


def restore_own(
    program: str, versions: Mapping[str, str], feed: Path, work: Path, environment: Mapping[str, str], log: Log
) -> Path:
    """Restore these NuGet packages from the local `feed` alone, and return the folder to use as NUGET_PACKAGES.

    That keeps a package of the same name on another feed, or an older build, from being used instead.
    """
    folder = work / "own-packages"
    folder.mkdir()
    configuration = ElementTree.fromstring(
        "<configuration><packageSources><clear/><add key='shipway'/></packageSources>"
        "<packageSourceMapping><clear/></packageSourceMapping></configuration>"
    )
    next(configuration.iter("add")).set("value", str(feed.resolve()))
    ElementTree.ElementTree(configuration).write(folder / "nuget.config", encoding="utf-8")
    (folder / "Own.csproj").write_text('<Project Sdk="Microsoft.NET.Sdk"/>', encoding="utf-8")
    framework = [("TargetFramework", dict[str, str](), "net$(BundledNETCoreAppTargetFrameworkVersion)")]
    downloads = [
        ("PackageDownload", {"Include": name, "Version": f"[{text}]"}, None) for name, text in versions.items()
    ]
    edit(folder / "Own.csproj", last=[("PropertyGroup", framework), ("ItemGroup", downloads)])
    variables = dotnet_sdk.dotnet_environment(program, environment) | {"NUGET_PACKAGES": str(work / "packages")}
    log.run([program, "restore"], folder, variables)
    return work / "packages"
