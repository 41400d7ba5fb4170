"""A small CMake library with a C# wrapper, and a consumer of what is made of it."""

from support import THREE, dotnet, write

NO_SOURCES = (
    "<configuration><packageSources><clear/>{}</packageSources><auditSources><clear/></auditSources></configuration>"
)
NET = "net$(BundledNETCoreAppTargetFrameworkVersion)"
FRAMEWORK = f"<TargetFramework>{NET}</TargetFramework>"
PYPROJECT = """
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "tally"
version = "1.2.0"
[tool.scikit-build]
wheel.py-api = "py3"
"""
CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(tally VERSION 1.2.0 LANGUAGES C)
set(FLAVOUR 1 CACHE STRING "")
add_library(tallycore SHARED tally.c)
target_compile_definitions(tallycore PRIVATE FLAVOUR=${FLAVOUR})
install(TARGETS tallycore LIBRARY DESTINATION tally RUNTIME DESTINATION tally)
"""
EXPORT = "#ifdef _WIN32\n__declspec(dllexport)\n#endif\n"
WRAPPER = """
using System.Runtime.InteropServices;
public static class Tally {{
    [DllImport("{module}")] static extern int tally(int n);
    public static int Of(int n) => {body};
    {more}
}}"""


def csproj(properties="", items=""):
    groups = f"<PropertyGroup>{FRAMEWORK}{properties}</PropertyGroup><ItemGroup>{items}</ItemGroup>"
    return f'<Project Sdk="Microsoft.NET.Sdk">{groups}</Project>'


def many_frameworks(properties="", items=""):
    return csproj(properties, items).replace(FRAMEWORK, f"<TargetFrameworks>{NET};{NET}-windows</TargetFrameworks>")


def wrapper(body="tally(n)", module="tallycore", more=""):
    return WRAPPER.format(module=module, body=body, more=more)


def project(folder, settings="", files=None, configuration="Release"):
    """Returns its pipeline."""
    usual = {
        "CMakeLists.txt": CMAKE,
        "tally.c": f"{THREE}\n{EXPORT}int tally(int n) {{ return n * 10 + FLAVOUR; }}",
        "cs/Tally/Tally.csproj": csproj(),
        "cs/Tally/Tally.cs": wrapper(),
        "nuget.config": NO_SOURCES.format(""),
        "release.yml": f"configuration: {configuration}\n{settings}",
    }
    return write(folder, usual | (files or {})) / "release.yml"


class Consumer:
    """A console program that restores from one folder and from nothing else."""

    def __init__(self, folder, feed, packages, expression="Tally.Of(4)", version="*"):
        items = "".join(f'<PackageReference Include="{name}" Version="{version}" />' for name in packages)
        own = "<OutputType>Exe</OutputType><UseAppHost>false</UseAppHost>"
        own += f"<RestorePackagesPath>{folder}-packages</RestorePackagesPath>"
        files = {"App.csproj": csproj(own, items), "Program.cs": f"System.Console.Write({expression});"}
        self.folder = write(
            folder,
            files
            | {"nuget.config": NO_SOURCES.format(f'<add key="f" value="{feed}" allowInsecureConnections="true" />')},
        )

    def dotnet(self, *arguments):
        return dotnet(*arguments, cwd=self.folder)

    def run(self):
        return self.dotnet("run")
