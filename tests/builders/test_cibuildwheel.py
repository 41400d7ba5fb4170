import shlex
import sys
from dataclasses import replace

import hypothesis
import pytest
from hypothesis import strategies as st

import shipway
from shipway.builders.cibuildwheel.identifiers import identifier
from shipway.builders.cibuildwheel.settings import Launch, environment_for
from shipway.internals.cibuildwheel import read_options
from shipway.pipeline.platforms import PLATFORMS
from support import (
    ROOT,
    THREE,
    library,
    members,
    pipeline,
    run,
    spec_of,
    wheel,
    write,
)

OWN_SETTINGS = """
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "demo"
version = "1.0"
[tool.cibuildwheel]
environment = {OWN = "kept", CFLAGS = "-O0 -Wextra"}
config-settings = {"cmake.define.OWN" = "1", "cmake.define.GPU" = "OFF"}
test-command = "pytest"
[[tool.cibuildwheel.overrides]]
select = "*-win*"
inherit.environment = "append"
environment = {ONLY_WINDOWS = "yes"}
"""
AWKWARD = "$(echo run) 'a' \"b\" `c` \\d;e"
MATRIX = f"""
python: ["3.12", "3.14t"]
platforms: [{", ".join(PLATFORMS)}]
environment: {{TEXT: {AWKWARD!r}}}
variants:
  cpu: {{}}
  cu12: {{accelerator: cuda, cuda: "12.9", cmake: {{GPU: ON}}, architectures: [80, 90]}}
  metal: {{accelerator: metal}}
""".replace(repr(AWKWARD), "'" + AWKWARD.replace("'", "''") + "'")


def resolved(folder, cell_id, settings=OWN_SETTINGS, more=""):
    """What the real cibuildwheel makes of the project's settings and ours."""
    file = pipeline(write(folder / "p", {"pyproject.toml": settings}), MATRIX + more, "RelWithDebInfo")
    spec = spec_of(file, cell_id, "cibuildwheel")
    return as_cibuildwheel_reads(spec, file.parent)


def as_cibuildwheel_reads(spec, folder):
    started = environment_for(spec, Launch())
    name = identifier(spec.cell)
    options = read_options(spec.cell.target.os, name, folder, started).build_options(name)
    # Only what is passed enters a container.
    inherited = {} if spec.in_container else started
    return options, options.environment.as_dictionary(inherited), options.config_settings


@pytest.mark.parametrize("platform", ["android-arm64", "iossimulator-x86_64", "pyodide-wasm32"])
def test_the_flags_reach_cibuildwheel_for_phones_and_browsers(tmp_path, platform):
    settings = f"python: '3.13'\nplatforms: {platform}\nenvironment: {{OURS: a b}}"
    file = pipeline(write(tmp_path, {"pyproject.toml": OWN_SETTINGS}), settings)
    _, variables, _ = as_cibuildwheel_reads(spec_of(file, None, "cibuildwheel"), tmp_path)
    assert {"-O3", "-DNDEBUG"} <= set(variables["CFLAGS"].split())
    assert variables["OURS"] == "a b"


@pytest.mark.parametrize("cell", ["cpu-linux-x86_64-cp312", "cpu-windows-x86_64-cp312", "cpu-macos-arm64-cp312"])
def test_every_value_of_the_environment_arrives_unchanged(tmp_path, cell):
    file = pipeline(write(tmp_path, {"pyproject.toml": OWN_SETTINGS}), MATRIX)
    spec = spec_of(file, cell, "cibuildwheel")
    pieces = [
        "done",
        "in",
        "time",
        "A=B",
        "\n",
        " ",
        "$OWN",
        "${OWN}",
        "$(id)",
        "`",
        "'",
        '"',
        "\\",
        ";",
        "#",
        "~",
        "{}",
    ]
    texts = st.lists(
        st.sampled_from(pieces) | st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=4
    )

    @hypothesis.given(st.fixed_dictionaries(dict.fromkeys(("FIRST", "DEFINES"), texts.map("".join))))
    @hypothesis.settings(max_examples=40)
    def arrives(values):
        environment = as_cibuildwheel_reads(replace(spec, cell=replace(spec.cell, environment=values)), tmp_path)[1]
        assert {name: environment[name] for name in values} == values

    arrives()


def test_a_pypy_cell_gets_its_image(tmp_path):
    text = "python: pypy3.11\nplatforms: linux-x86_64\noverrides: {image: own-image}"
    spec = spec_of(pipeline(write(tmp_path, {"pyproject.toml": OWN_SETTINGS}), text), builder="cibuildwheel")
    assert as_cibuildwheel_reads(spec, tmp_path)[0].manylinux_images["x86_64"] == "own-image"


@pytest.mark.parametrize(("system", "archs"), [("linux", "all"), ("windows", "all"), ("macos", "all")])
def test_cibuildwheel_knows_every_cells_identifier(tmp_path, system, archs):
    plan = shipway.plan(pipeline(write(tmp_path, {"pyproject.toml": OWN_SETTINGS}), MATRIX))
    arguments = ["--print-build-identifiers", "--platform", system, "--archs", archs]
    known = run(sys.executable, "-m", "cibuildwheel", *arguments, cwd=tmp_path).split()
    ours = {identifier(c) for c in plan.cells if c.platform and PLATFORMS[c.platform].os == system}
    assert len(ours) >= 4
    assert ours <= set(known)


@pytest.mark.parametrize("cell", ["cu12-linux-aarch64-cp312", "cu12-windows-x86_64-cp314t", "metal-macos-arm64-cp312"])
def test_the_projects_own_settings_are_kept_and_the_configuration_wins(tmp_path, cell):
    options, environment, settings = resolved(tmp_path, cell)
    assert (environment["OWN"], environment["TEXT"], options.test_command) == ("kept", AWKWARD, "pytest")
    assert environment["SKBUILD_CMAKE_BUILD_TYPE"] == "RelWithDebInfo"
    assert ("ONLY_WINDOWS" in environment) == ("windows" in cell)
    assert environment["CFLAGS"] == "-O0 -Wextra" + " -O2 -g -DNDEBUG" * ("windows" not in cell)
    assert (settings["cmake.define.OWN"], settings["cmake.define.GPU"]) == ("1", "ON" if "cu12" in cell else "OFF")
    assert any("abi3audit" in command for command in options.audit_command)


def test_cuda_cells_get_an_image_and_leave_cudas_libraries_out_of_repair(tmp_path):
    linux = resolved(tmp_path / "a", "cu12-linux-x86_64-cp312")[0]
    assert linux.manylinux_images["x86_64"].endswith("/manylinux_cuda/manylinux_2_28_x86_64_cuda12_9:latest")
    assert "--exclude 'libcublas.so*'" in linux.repair_command
    assert "--exclude cublas64_*.dll" in resolved(tmp_path / "b", "cu12-windows-x86_64-cp312")[0].repair_command
    cpu = resolved(tmp_path / "c", "cpu-linux-x86_64-cp312")[0]
    assert "cuda" not in cpu.manylinux_images["x86_64"] + cpu.repair_command


def test_the_manuals_audit_settings_add_the_gate_to_cibuildwheels_own(tmp_path):
    page = ROOT / "docs" / "how-to" / "check-existing-wheels.md"
    snippet = page.read_text(encoding="utf-8").partition("```toml")[2].partition("```")[0]
    options = resolved(tmp_path, "cpu-linux-x86_64-cp312", OWN_SETTINGS + snippet)[0]
    assert [command.split()[0] for command in options.audit_command] == ["abi3audit", "shipway"]
    assert options.audit_requires == ["abi3audit", "shipway @ git+URL@COMMIT"]


@pytest.mark.parametrize("cell", ["cpu-windows-x86_64-cp312", "cu12-windows-x86_64-cp312"])
def test_the_real_delvewheel_repairs_a_wheel_that_holds_its_own_dll(tmp_path, cell):
    def dll(name, source, *needs):
        library(tmp_path / name, source, ["-O2", *(tmp_path / f"{need}.dll" for need in needs)])
        return tmp_path / name

    outside = ["vendor-1", *(["cudart64_12"] if "cu12" in cell else [])]
    for number, name in enumerate(outside):
        dll(f"{name}.dll", f"int outside{number}(void) {{ return 1; }}")
    calls = "".join(f"int outside{n}(void); int call{n}(void) {{ return outside{n}(); }}" for n in range(len(outside)))
    core = dll("core.dll", THREE + calls, *outside)
    module = dll("_m.pyd", "int add(int, int); int PyInit__m(void) { return add(1, 2); }", "core")
    built = wheel(
        tmp_path / "built", {"demo/__init__.py": "", "demo/core.dll": core, "demo/_m.pyd": module}, "win_amd64"
    )
    command = resolved(tmp_path, cell, more="external: 'vendor-[0-9]?dll'")[0].repair_command
    words = [word.format(wheel=built, dest_dir=tmp_path / "repaired") for word in command.split()]
    run(sys.executable, "-m", *words)
    assert [name for name in members(next(tmp_path.glob("repaired/*"))) if name.endswith(".dll")] == ["demo/core.dll"]


@pytest.mark.parametrize("pattern", ["libfoo*", "libfoo.dylib", "libfoo.1.dylib", "*libfoo.[0-9]*"])
def test_delocates_own_parser_excludes_an_external_library(tmp_path, pattern):
    from delocate.cmd import common, delocate_wheel

    command = resolved(tmp_path, "cpu-macos-arm64-cp312", more=f"external: '{pattern}'")[0].repair_command
    values = common.delocate_values(delocate_wheel.parser.parse_args(shlex.split(command)[1:]))
    assert values["ignore_missing"]
    assert [values["copy_filt_func"](f"/opt/foo/lib/{name}.1.2.dylib") for name in ("libfoo", "libbar")] == [
        False,
        True,
    ]


def test_meson_gets_msvc_unless_the_project_names_another_compiler(tmp_path):
    meson = OWN_SETTINGS.replace("scikit_build_core.build", "mesonpy")
    assert "--vsenv" in resolved(tmp_path / "a", "cpu-windows-x86_64-cp312", meson)[2]["setup-args"]
    _, environment, settings = resolved(tmp_path / "b", "cpu-windows-x86_64-cp312", meson.replace("OWN =", "CC ="))
    assert "--vsenv" not in settings["setup-args"]
    assert environment["LDFLAGS"].split() == ["-Wl,--build-id"]


def test_a_project_that_builds_with_uv_finds_it():
    from cibuildwheel.venv import find_uv

    assert find_uv().is_relative_to(sys.prefix)


@pytest.mark.parametrize(
    ("own", "stated", "expected"),
    [("", "", "10.15"), ("11.0", "", "11.0"), ("11.0", "12.0", "12.0")],
    ids=["by default", "as the project says", "as the pipeline says"],
)
def test_the_steps_and_the_wheel_share_one_deployment_target(tmp_path, own, stated, expected):
    settings = OWN_SETTINGS.replace('OWN = "kept"', f'MACOSX_DEPLOYMENT_TARGET = "{own}"') if own else OWN_SETTINGS
    more = "before: make\n" + (
        f"overrides: {{environment: {{MACOSX_DEPLOYMENT_TARGET: '{stated}'}}}}" if stated else ""
    )
    cell = "cpu-macos-x86_64-cp312"
    for_the_wheel = resolved(tmp_path, cell, settings, more)[1]
    steps = spec_of(tmp_path / "p" / "release.yml", cell, "cibuildwheel").steps
    for_the_steps = steps.recipe.applied_to(steps.base_environment)
    assert for_the_wheel["MACOSX_DEPLOYMENT_TARGET"] == for_the_steps["MACOSX_DEPLOYMENT_TARGET"] == expected


@pytest.mark.parametrize(
    ("linked", "installs"), [("CUDA::cublas", False), ("CUDA::cufft", True), ("CUDA::nvrtc", True)]
)
def test_the_cuda_image_gets_the_libraries_that_it_lacks(tmp_path, linked, installs):
    write(tmp_path / "p", {"CMakeLists.txt": f"target_link_libraries(demo {linked})"})
    settings = OWN_SETTINGS.replace("test-command", 'before-all = "own"\ntest-command')
    before_all = resolved(tmp_path, "cu12-linux-x86_64-cp312", settings)[0].before_all
    assert before_all == "dnf install -y cuda-libraries-devel-12-9 && " * installs + "own"
