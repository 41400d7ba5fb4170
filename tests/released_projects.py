"""Small projects that released versions built, and the packages that they made of them.

Given the `shipway` program of a release, this wrote tests/released/packages/<commit>.json, which is never edited.
A project that the release could not build is left out there. Add projects here, and change none.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from dotnet_projects import PYPROJECT, csproj, many_frameworks, project, wrapper
from support import EXTENSION, THREE, commit, members, pipeline, setuptools_project, write

WRAPPER = "sdist: false\ndotnet: {project: cs/Tally/Tally.csproj, natives: ['*tallycore*']}"
# What the versions of the build tools decide, and shipway does not.
_INCIDENTAL = re.compile(r"package/services/|.*\.egg-info/|.*\.dist-info/(?!METADATA|WHEEL|RECORD)|.*/$")


def extension_with_variants(folder):
    text = "platforms: [linux-x86_64, windows-x86_64]\nvariants: {cpu: {}, fast: {name: demo-fast, dependencies: six}}"
    return pipeline(setuptools_project(folder), text, "RelWithDebInfo")


def pure_with_a_version_from_git(folder):
    pyproject = """
        [build-system]
        requires = ["setuptools>=77", "setuptools-scm"]
        [project]
        name = "demo"
        dynamic = ["version"]
        [tool.setuptools_scm]"""
    files = {"pyproject.toml": pyproject, "src/demo/__init__.py": "", "src/demo/table.csv": "1"}
    return commit(pipeline(write(folder, files), "abi: pure").parent, "v2.1") / "release.yml"


def wrapper_with_many_frameworks(folder):
    files = {"pyproject.toml": PYPROJECT, "cs/Tally/Tally.csproj": many_frameworks()}
    return project(folder, WRAPPER, files, "RelWithDebInfo")


def wrapper_with_its_own_nuspec(folder):
    nuspec = """<package><metadata><id>Tally.Managed</id><version>1.2.0</version><authors>a</authors>
        <description>d</description></metadata><files><file src="out/Tally.dll" target="lib/net8.0" /></files>
        </package>"""
    own = "<NuspecFile>own.nuspec</NuspecFile><OutDir>out</OutDir>"
    files = {"pyproject.toml": PYPROJECT, "cs/Tally/Tally.csproj": csproj(own), "cs/Tally/own.nuspec": nuspec}
    return project(folder, WRAPPER, files)


def wrapper_with_no_python_and_a_helper(folder):
    files = {
        "cs/Help/Help.csproj": csproj("<Version>3.1.0</Version>"),
        "cs/Help/Help.cs": "public static class Help { public static int Twice(int n) => 2 * n; }",
        "cs/Tally/Tally.csproj": csproj("", '<ProjectReference Include="../Help/Help.csproj" />'),
        "cs/Tally/Tally.cs": wrapper("Help.Twice(tally(n))"),
    }
    return project(folder, "dotnet: {project: cs/Tally/Tally.csproj}", files)


def steps_whose_build_folder_the_backend_uses_again(folder):
    setup = """
        import subprocess
        from setuptools import Extension, setup
        subprocess.run(["cmake", "-S", "outside", "-B", "made"], check=True)
        subprocess.run(["cmake", "--build", "made"], check=True)
        setup(ext_modules=[Extension("demo", ["demo.c"], extra_objects=["made/liboutside.a"])], py_modules=[])"""
    files = {
        "setup.py": setup,
        "outside/CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(o C)\nadd_library(outside outside.c)",
        "outside/outside.c": THREE,
        "demo.c": f"int add(int, int);\n#define ANSWER add(3, 4)\n{EXTENSION}",
    }
    return pipeline(write(setuptools_project(folder), files), "sdist: false\nbefore: cmake -S outside -B made")


PROJECTS = {
    make.__name__: make
    for make in (
        extension_with_variants,
        pure_with_a_version_from_git,
        wrapper_with_many_frameworks,
        wrapper_with_its_own_nuspec,
        wrapper_with_no_python_and_a_helper,
        steps_whose_build_folder_the_backend_uses_again,
    )
}


def _portable(name):
    """Return a name without the versions of this machine's Python, C library and .NET SDK."""
    name = re.sub(r"manylinux[\w.]*_x86_64", "manylinux_x86_64", name)
    return re.sub(r"(cp|cpython-)3\d+|(net|windows)\d+\.\d+(?=[-/])", r"\1\2", name)


def _names_in(package):
    if package.name.endswith(".tar.gz"):
        with tarfile.open(package) as archive:
            return [member.name for member in archive if member.isfile()]
    return list(members(package))


def packages_in(folder):
    """Return the members of each package in an output folder, by the package's name."""
    packages = sorted(file for pattern in ("*.whl", "*.tar.gz", "*nupkg") for file in folder.glob(pattern))
    return {
        _portable(package.name): sorted(_portable(name) for name in _names_in(package) if not _INCIDENTAL.match(name))
        for package in packages
    }


if __name__ == "__main__":
    built = {}
    environment = os.environ | {"DOCKER_HOST": "none"}
    for name, make in PROJECTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "dist")
            arguments = [sys.argv[1], "build", make(Path(scratch, "project")), "--strict", "--output", output]
            if subprocess.run(arguments, stdout=sys.stderr, env=environment).returncode == 0:
                built[name] = packages_in(output)
    print(json.dumps(built, indent=1))
