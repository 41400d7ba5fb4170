"""What we pass, read back by the parsers of those who get it."""

import argparse
import shlex
from dataclasses import replace
from types import SimpleNamespace

import pytest
from mesonbuild import msetup
from mesonbuild.utils import universal
from scikit_build_core.builder.builder import get_archs, get_cmake_args_from_settings
from scikit_build_core.builder.macos import get_macosx_deployment_target
from scikit_build_core.settings.skbuild_read_settings import SettingsReader
from setuptools._distutils.util import split_quoted

import shipway
from shipway.builders import local
from shipway.host import msvc
from shipway.pipeline import flags
from shipway.pipeline.configurations import CONFIGURATIONS
from shipway.pipeline.spec import Toolchain
from shipway.pipeline.specifying import specify, with_toolchain
from support import pipeline

pytestmark = pytest.mark.quick

GPU = "variants: {gpu: {accelerator: cuda, architectures: [80, 90], cmake: {SDK: 'C:\\Program Files\\it''s'}}}"
COMPILER_FLAGS = ["-O2", "-ffile-prefix-map=C:/Users/Jo Doe/Temp (1)=..", "-DNDEBUG"]


def recipe(folder, backend, configuration="RelWithDebInfo", text=GPU):
    plan = shipway.plan(pipeline(folder, f"platforms: windows-x86_64\n{text}", configuration))
    return with_toolchain(replace(specify(plan.release, plan.cells[0]), backend=backend), Toolchain(msvc=True)).recipe


def mesons_splitter_for_windows():
    """Meson chooses its splitter when it is imported."""
    source = universal.__loader__.get_source(universal.__name__)
    scope = {"__name__": universal.__name__, "__package__": universal.__package__}
    exec(source.replace("\nif is_windows():", "\nif True:"), scope)
    return scope["split_args"]


def test_compiler_flags_are_split_back_on_each_system():
    for windows, readers in (
        (True, [mesons_splitter_for_windows(), split_quoted]),
        (False, [shlex.split, split_quoted]),
    ):
        for reader in readers:
            assert reader(flags.join("CFLAGS", COMPILER_FLAGS, windows)) == COMPILER_FLAGS


@pytest.mark.parametrize("windows", [True, False])
def test_cmake_arguments_survive_a_plain_split_and_a_shells(tmp_path, windows):
    text = flags.join("CMAKE_ARGS", recipe(tmp_path, "setuptools").flags["CMAKE_ARGS"], windows)
    assert text.split(" ")[0] == "-DCMAKE_CUDA_ARCHITECTURES=80;90"
    settings = SimpleNamespace(cmake=SimpleNamespace(args=[]))
    assert get_cmake_args_from_settings(settings, {"CMAKE_ARGS": text}) == [
        "-DCMAKE_CUDA_ARCHITECTURES=80;90",
        "-DSDK=C:\\Program Files\\it's",
    ]


def test_scikit_build_core_reads_its_settings(tmp_path):
    made = recipe(tmp_path, "scikit-build-core")
    own = {"tool": {"scikit-build": {"cmake": {"build-type": "Debug"}}}}
    reader = SettingsReader(own, {k: v[0] for k, v in made.config_settings.items()}, state="wheel", env=made.variables)
    assert list(reader.unrecognized_options()) == []
    cmake = reader.settings.cmake
    assert (cmake.build_type, cmake.define["CMAKE_CUDA_ARCHITECTURES"]) == ("RelWithDebInfo", "80;90")
    assert (reader.settings.install.strip, made.variables["CMAKE_GENERATOR"]) == (False, "Ninja")


def test_meson_reads_its_arguments(tmp_path):
    msetup.add_arguments(parser := argparse.ArgumentParser())
    parsed = parser.parse_args(recipe(tmp_path, "meson-python").config_settings["setup-args"])
    options = {str(key): value for key, value in parsed.cmd_line_options.items()}
    assert options == {"buildtype": "debugoptimized", "b_ndebug": "true", "vsenv": "true"}


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_nothing_that_msvc_refuses_beside_rtc1_reaches_cmakes_probes(tmp_path, configuration):
    assert not {"/O1", "/O2", "/Ox", "/Og"} & set(recipe(tmp_path, "setuptools", configuration).flags["_CL_"])


def test_a_generator_that_the_pipeline_names_is_kept(tmp_path):
    text = f"{GPU}\nenvironment: {{CMAKE_GENERATOR: Visual Studio 17 2022}}"
    assert "CMAKE_GENERATOR" not in recipe(tmp_path, "scikit-build-core", text=text).variables


@pytest.mark.parametrize(
    ("platform", "arch", "floor"), [("macos-arm64", "arm64", "11.0"), ("macos-x86_64", "x86_64", "10.15")]
)
def test_the_host_builder_on_macos_builds_the_cells_platform(tmp_path, monkeypatch, platform, arch, floor):
    plan = shipway.plan(pipeline(tmp_path, f"platforms: {platform}"))
    spec = specify(plan.release, plan.cells[0])
    variables = spec.recipe.applied_to({"ARCHFLAGS": "-arch arm64 -arch x86_64"} | local.for_macos(spec))
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr("platform.mac_ver", lambda: ("15.5", (), arch))
    assert get_archs(variables) == [arch]
    assert ".".join(map(str, get_macosx_deployment_target(arm=arch == "arm64", env=variables))) == floor
    assert variables["_PYTHON_HOST_PLATFORM"] == f"macosx-{floor}-{arch}"


@pytest.mark.parametrize(
    ("compiler", "chosen"),
    [
        ("", True),
        ("cl", True),
        ("sccache CL.EXE", True),
        ('"C:\\a b\\clang-cl.exe"', True),
        ("gcc", False),
        ("clang", False),
    ],
)
def test_msvc_is_the_compiler_unless_cc_names_another(compiler, chosen):
    assert msvc.is_chosen({"CC": compiler}) == chosen
