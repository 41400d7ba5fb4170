"""What the tests share: real compilers, small packages, and the command line."""

import base64
import errno
import hashlib
import io
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

import forked_cli
import shipway
import shipway.cli
from shipway.errors import MissingToolError, ToolError
from shipway.files import digest
from shipway.host import cache, conda_forge, dotnet_sdk, interpreters, tools
from shipway.host.processes import Log
from shipway.release.building.cell_builder import CellBuilder
from shipway.sources.staging import read_sources

ROOT = Path(__file__).parent.parent
SOURCES = ROOT / "tests" / "programs"
THREE = (SOURCES / "three.c").read_text(encoding="utf-8")
LINUX, WINDOWS, MACOS = "x86_64-linux-gnu.2.17", "x86_64-windows-gnu", "aarch64-macos.11.0"
THIS_PYTHON = f"3.{sys.version_info.minor}"


def missing(what):
    """On Linux, CI installs every toolchain, so there a missing one is a failure."""
    if os.environ.get("CI") and sys.platform == "linux":
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def need(program):
    return tools.which(program) or missing(program)


def need_linux(program=None):
    """For a test that relies on Linux itself, or on what a program makes there."""
    if sys.platform != "linux":
        pytest.skip("this needs Linux")
    return program and need(program)


def need_compiler():
    return tools.compiler() or missing("a C compiler")


def from_conda_forge(package, program):
    try:
        home = conda_forge.from_conda_forge([package], Log())
    except (MissingToolError, ToolError):
        missing(f"{package} (from conda-forge)")
    return tools.which(*(str(home / folder / program) for folder in ("bin", "Library/bin", "Scripts")))


def python_of(version):
    """Return the executable of a Python that is installed, or else of one from conda-forge."""
    try:
        return Path((interpreters.find_python(version) or interpreters.from_conda_forge(version, Log())).executable)
    except (MissingToolError, ToolError):
        missing(f"Python {version}")


def path_with_pythons(*versions):
    """Return a PATH on which shipway finds these Pythons."""
    return os.pathsep.join([os.environ["PATH"], *(str(python_of(version).parent) for version in versions)])


def from_npm(*packages):
    """A folder that has these in its node_modules."""

    def install(folder):
        folder.mkdir()
        run(need("npm"), "install", "--silent", "--prefer-offline", "--ignore-scripts", "--prefix", folder, *packages)

    return cache.prepared(f"npm-{digest(packages)[:8]}", Log(), install)


def run(*command, cwd=None, env=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dotnet(*arguments, cwd):
    program = dotnet_sdk.dotnet(Log()) if dotnet_sdk.can_get_dotnet() else missing("the .NET SDK")
    return run(program, *arguments, cwd=cwd, env=dotnet_sdk.dotnet_environment(program, os.environ))


def nvcc(*arguments):
    need_linux("gcc")
    return run(tools.nvcc() or missing("nvcc"), *arguments)


def zig(target):
    # zig takes five seconds to compile its runtime library for each further target or processor.
    runtime = [] if target in (LINUX, WINDOWS, MACOS, "x86_64-macos") else ["-rtlib=none"]
    return [tools.zig() or missing("zig"), "cc", "-target", target, "-fno-sanitize=undefined", *runtime]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        (folder / name).write_bytes(data)
    return folder


def library(output, source=THREE, flags=("-O2",), compiler=None, suffix=".c"):
    """A stripped shared library. The default compiler is zig, for the system that the suffix suggests."""
    target = {".dll": WINDOWS, ".pyd": WINDOWS, ".dylib": MACOS}.get(output.suffix, LINUX)
    file = write(output.parent, {output.name + suffix: source}) / (output.name + suffix)
    compiler = compiler or zig(target)
    if MACOS in compiler or "x86_64-macos" in compiler:
        # zig would compile its runtime library anew for each level of optimization that it links with.
        run(*compiler, "-c", "-fPIC", "-s", file, *(flag for flag in flags if isinstance(flag, str)), "-o", f"{file}.o")
        inputs = [f"{file}.o", *(flag for flag in flags if not str(flag).startswith(("-O", "-mcpu", "-march")))]
        run(*compiler, "-shared", "-s", "-O2", *inputs, "-o", output, cwd=output.parent)
        return output
    if WINDOWS not in compiler:
        run(*compiler, "-shared", "-fPIC", "-s", file, *flags, "-o", output, cwd=output.parent)
        return output
    # zig spends minutes on mingw's runtime for each new way to link, and the checkout as working folder is one.
    # So this links as the cross builder does. A DLL's symbols are all in its PDB.
    run(*compiler, "-c", file, *(flag for flag in flags if isinstance(flag, str)), "-o", f"{file}.o")
    inputs = [f"{file}.o", *(flag for flag in flags if isinstance(flag, Path))]
    run(*compiler, "-shared", "-O2", "-g0", *inputs, "-o", output, cwd=output.parent)
    output.with_suffix(".pdb").unlink(missing_ok=True)
    return output


def universal(output, intel, arm):
    intel, arm = intel.read_bytes(), arm.read_bytes()
    slices = (0x1000007, 3, 1 << 14, len(intel), 14, 0x100000C, 0, 1 << 20, len(arm), 14)
    header = struct.pack(">12I", 0xCAFEBABE, 2, *slices)
    output.write_bytes((header.ljust(1 << 14, b"\0") + intel).ljust(1 << 20, b"\0") + arm)
    return output


def many_functions(prefix, count, exported=True):
    """A source file of functions that differ, so that no linker folds them."""
    body = """
    {linkage} long {prefix}_{n}(const long *values, int count, long seed) {{
        long total = seed + {n};
        for (int i = 0; i < count; i++) total = total % 2 ? total * {n} + values[i] : total / 3 - values[i] * i;
        return total;
    }}"""
    linkage = "" if exported else '__attribute__((visibility("hidden"), used))'
    return "".join(body.format(prefix=prefix, n=n + 3, linkage=linkage) for n in range(count))


def archive(file, members):
    file.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            # Without a fixed time, the same members could give other bytes a moment later.
            member = name if isinstance(name, zipfile.ZipInfo) else zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0))
            data = content.read_bytes() if isinstance(content, Path) else content
            packed.writestr(member, data, None if member is name else zipfile.ZIP_DEFLATED)
    return file


def wheel(
    folder,
    members,
    tag="manylinux_2_17_x86_64",
    name="demo",
    version="1.0",
    requires=(),
    core="Metadata-Version: 2.1",
    python="cp311-abi3",
):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"{core}\nName: {name}\nVersion: {version}\n"
    contents = members | {
        f"{stem}.dist-info/METADATA": metadata + "".join(f"Requires-Dist: {text}\n" for text in requires),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nTag: {python}-{tag}\n",
    }
    return archive(folder / f"{stem}-{python}-{tag}.whl", with_true_record(contents | {f"{stem}.dist-info/RECORD": ""}))


def with_true_record(contents):
    records = [path for path in contents if path.endswith(".dist-info/RECORD")]
    lines = "".join(record_line(path, data) for path, data in contents.items() if path not in records)
    return contents | {path: f"{lines}{path},,\n" for path in records}


def record_line(path, data):
    data = data.read_bytes() if isinstance(data, Path) else data
    data, quoted = data.encode() if isinstance(data, str) else data, path.replace('"', '""')
    return f'"{quoted}",sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()[:-1]},{len(data)}\n'


def nupkg(folder, name, members, version="1.0.0", needs=()):
    needed = "".join(f'<dependency id="{other}" version="{allowed}"/>' for other, allowed in dict(needs).items())
    described = f"<id>{name}</id><version>{version}</version><authors>a</authors><description>d</description>"
    described += f"<dependencies>{needed}</dependencies>"
    nuspec = f"<package><metadata>{described}</metadata></package>"
    return archive(folder / f"{name}.{version}.nupkg", {f"{name}.nuspec": nuspec} | members)


def pipeline(folder, text="", configuration="Release"):
    """A pipeline for a project named demo, of which only the name exists unless the test adds more."""
    if not (folder / "pyproject.toml").exists() and not (folder / "setup.py").exists():
        write(folder, {"pyproject.toml": '[project]\nname = "demo"\nversion = "1.0"\n'})
    return write(folder, {"release.yml": f"configuration: {configuration}\n{textwrap.dedent(text)}"}) / "release.yml"


def pure_project(folder, more="", name="demo", version="1.0", requires=()):
    """A project with one module, for a test in which it does not matter what builds it. `more` goes under [project]."""
    pyproject = f"""
    [build-system]
    requires = {list(requires)}
    build-backend = "tiny_backend"
    backend-path = ["."]
    [project]
    name = "{name}"
    version = "{version}"
    {more}"""
    files = {"pyproject.toml": pyproject, "tiny_backend.py": (SOURCES / "tiny_backend.py").read_bytes()}
    return write(folder, files | {f"src/{name.replace('-', '_')}.py": ""})


def spec_of(file, cell_id=None, builder="host"):
    """Resolve a pipeline's cell, by default its first, as a build would."""
    loaded = shipway.load(file)
    cell = next(cell for cell in shipway.plan(loaded).cells if cell_id in (None, cell.id))
    cells = CellBuilder(loaded.release, read_sources(loaded, file.parent / "dist"))
    return cells.job_for(cell, builder, Log(), ()).spec


def verdicts(path, code="native"):
    return [row.verdict for row in shipway.check(path).binaries if row.code == code]


def findings(paths, rule, severity="error", **options):
    return [f for f in shipway.check(paths, **options).findings if (f.rule, f.severity) == (rule, severity)]


def command(*arguments):
    return [sys.executable, "-m", "shipway", *map(str, arguments)]


def _in_this_process(arguments, cwd, env):
    streams = [io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="\n", write_through=True) for _ in range(2)]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.chdir(cwd or ".")
        for name, value in (env or {}).items():
            patch.setenv(name, value)
        for name, value in (
            ("argv", ["shipway", *map(str, arguments)]),
            ("stdout", streams[0]),
            ("stderr", streams[1]),
        ):
            patch.setattr(sys, name, value)
        patch.setattr(signal, "signal", lambda *_: None)
        shipway.cli.main()
    return subprocess.CompletedProcess(arguments, stop.value.code, *(s.buffer.getvalue().decode() for s in streams))


def no_program(*arguments, **options):
    """Stands in for Popen during a quick test."""
    raise FileNotFoundError(errno.ENOENT, "a quick test starts no process")


def cli(*arguments, status=0, cwd=None, env=None):
    """Runs shipway as a user would, and checks its exit status. A quick test runs it in this process."""
    if subprocess.Popen.__init__ is no_program:
        done = _in_this_process(arguments, cwd, env)
    elif (done := forked_cli.run(arguments, cwd, env or {})) is None:
        environment = os.environ | (env or {})
        done = subprocess.run(command(*arguments), cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    done.output = done.stdout + done.stderr
    # A manifest has hundreds of lines, of which these say what went wrong.
    causes = re.findall(r'"(?:reason|message|detail|error)": (".*)', done.stdout)
    assert done.returncode == status, "\n".join([*causes, done.stderr]) if causes else done.output
    assert "shipway itself failed" not in done.output, done.output
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--format", "json", **options).stdout)


def members(package):
    with zipfile.ZipFile(package) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def copy_sample(folder, overrides="", configuration="Release", trained=False):
    """The sample and its pipeline, outside any repository. Training would build each wheel twice."""
    shutil.copytree(ROOT / "packaging" / "sample", folder / "packaging" / "sample")
    shutil.copytree(ROOT / "pipelines", folder / "pipelines")
    # There is no shipway in this folder to lock.
    with (folder / "pipelines" / "release.yml").open("a", encoding="utf-8") as stream:
        stream.write("  lock: false\n")
    untrained = "" if trained else "pgo: []\nbenchmarks: []\n"
    text = f"extends: release.yml\nconfiguration: {configuration}\n{untrained}{textwrap.dedent(overrides)}"
    return write(folder, {"pipelines/test.yml": text}) / "pipelines" / "test.yml"


def commit(folder, tag=None):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "test"], *[["tag", tag]] * bool(tag)):
        run(*git, *arguments, cwd=folder)
    return folder


EXTENSION = """
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#ifndef ANSWER
#define ANSWER 42
#endif
static long triangle(long n) {
    long sum = 0;
    for (long i = 1; i <= n; i++) sum = (sum + i) % 1000003;
    return sum;
}
static PyObject *total(PyObject *self, PyObject *number) {
    long n = PyLong_AsLong(number);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(triangle(n));
}
static PyObject *answer(PyObject *self, PyObject *unused) { return PyLong_FromLong(ANSWER); }
static PyMethodDef methods[] = {{"total", total, METH_O}, {"answer", answer, METH_NOARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo", NULL, 0, methods};
PyMODINIT_FUNC PyInit_demo(void) { return PyModuleDef_Init(&module); }
"""


def setuptools_project(folder, extra=""):
    pyproject = f"""
    [build-system]
    requires = ["setuptools>=77"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "demo"
    version = "1.0"
    {extra}"""
    setup = (
        'from setuptools import Extension, setup\nsetup(ext_modules=[Extension("demo", ["demo.c"])], py_modules=[])\n'
    )
    return write(folder, {"pyproject.toml": pyproject, "setup.py": setup, "demo.c": EXTENSION})


def smoke_results(manifest):
    return {
        cell["id"]: [(r["status"], r["where"]) for r in cell["smoke"]] for cell in manifest["cells"] if cell["smoke"]
    }


def device_code(file, *flags, architectures=("80",)):
    """A .fatbin, .cubin or .ptx file, as its suffix says."""
    forms = ((name.removeprefix("ptx"), "compute" if name.startswith("ptx") else "sm") for name in architectures)
    targets = [f"-gencode=arch=compute_{number},code={form}_{number}" for number, form in forms]
    nvcc(f"--{file.suffix[1:]}", *targets, *flags, SOURCES / "kernel.cu", "-o", file)
    return file


def embedding(fatbin):
    """C source that holds a fat binary in ordinary data, as users of the driver API do."""
    return f"{THREE}\nconst unsigned char kernel[] = {{{','.join(map(str, fatbin.read_bytes()))}}};\n"
