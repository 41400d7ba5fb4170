"""Every cell gets all that the steps made, whichever cell ran them, here and in a container."""

import json
import signal
import subprocess
import time
import zipfile

import psutil
import pytest

from extension_builds import counting_ccache
from support import (
    EXTENSION,
    THREE,
    cli,
    cli_json,
    command,
    members,
    need_linux,
    pipeline,
    pure_project,
    setuptools_project,
    smoke_results,
    write,
)

TWO_CELLS = "sdist: false\nvariants: {one: {}, two: {name: demo-two}}\n"
SETUP = """
import os, time
from setuptools import Extension, setup
{}
data = {{"probe": ["*", "*/*"]}}
setup(ext_modules=[Extension("demo", ["demo.c"], libraries={})], packages=["probe"], package_data=data)
# {}
"""
MEET = """
open(os.path.join(os.environ["MEETING"], str(os.stat(".").st_ino)), "w").close()
for _ in range(1200):
    if len(os.listdir(os.environ["MEETING"])) > 1: break
    time.sleep(0.1)
else: raise SystemExit("the other cell never started")
assert os.path.isdir("empty")
"""
STEPS = """
before: |
  ln -s ../assets probe/more
  ln -s {project}/assets/a.txt probe/absolute.txt
  cp -p new.txt probe/same.txt
  chmod +x probe/tool
  mkdir empty
  sh -c '${CC:-cc} $CFLAGS -shared -fPIC outside.c -o {prefix}/lib/liboutside.so'
  cd probe
  rm gone.txt
  sh -c 'od -N8 /dev/urandom > random.txt'
smoke: {run: python -c 'import demo; assert demo.answer() == 7'}
"""


def probe(folder, text, code="", libraries=()):
    need_linux("gcc")
    files = {"assets/a.txt": "asset", "new.txt": "new", "setup.py": SETUP.format(code, list(libraries), time.time_ns())}
    files |= {"probe/__init__.py": "", "probe/same.txt": "old", "probe/tool": "", "probe/gone.txt": ""}
    return pipeline(write(setuptools_project(folder / "project"), files), text)


def data_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        own = (member for member in archive.infolist() if member.filename.startswith("probe/"))
        return {member.filename[6:]: (archive.read(member), member.external_attr >> 16 & 0o100) for member in own}


@pytest.mark.parametrize("builder", ["host", "cibuildwheel"])
def test_cells_build_side_by_side_on_the_whole_tree_that_the_steps_left(tmp_path, engine, builder):
    (meeting := tmp_path / "meeting").mkdir()
    seen = meeting if builder == "host" else f"/host{meeting}"
    file = probe(
        tmp_path, f"builder: {builder}\nenvironment: {{MEETING: '{seen}'}}\n{TWO_CELLS}{STEPS}", MEET, ["outside"]
    )
    write(file.parent, {"outside.c": THREE, "demo.c": f"int add(int, int);\n#define ANSWER add(3, 4)\n{EXTENSION}"})
    result = cli_json("build", file, "-o", tmp_path / "dist", "--jobs", "2", "--strict", env=engine)
    assert list(smoke_results(result).values()) == [[("passed", "native")]] * 2
    assert all("liboutside" in str(list(members(wheel))) for wheel in tmp_path.glob("dist/*.whl"))
    one, two = map(data_of, (tmp_path / "dist").glob("*.whl"))
    assert one == two
    del one["random.txt"]
    assert one == {
        "__init__.py": (b"", 0),
        "absolute.txt": (b"asset", 0),
        "more/a.txt": (b"asset", 0),
        "same.txt": (b"new", 0),
        "tool": (b"", 0o100),
    }


@pytest.mark.exhaustive
def test_steps_that_change_the_container_itself_run_in_each_one_and_the_compiler_cache_lasts(tmp_path, engine):
    steps = "compiler-cache: ccache\nbefore: touch /opt/installed"
    file = probe(tmp_path, f"builder: cibuildwheel\n{TWO_CELLS}{steps}", "assert os.path.exists('/opt/installed')")
    variables, hits = counting_ccache(tmp_path)
    cli("build", file, "-o", tmp_path / "dist", "--jobs", "1", env=engine | variables)
    assert hits() == [False, True]
    said = "".join(log.read_text() for log in tmp_path.glob("dist/logs/*.log"))
    assert said.count("running the steps again, as they change the container itself (/opt/installed)") == 1


def test_a_wheel_from_the_cache_has_the_bytes_of_one_built_without_it(tmp_path):
    text = """
    sdist: false
    environment: {LDFLAGS: "-Wl,-rpath,{prefix}/lib -Wl,-rpath,/opt/vendor/lib"}
    before: |
      cp outside.h {prefix}/include
      sh -c '$CC $CFLAGS -c outside.c && $AR rcD {prefix}/lib/liboutside.a outside.o'
    """
    need_linux("gcc")
    extension = 'Extension("demo", ["demo.c"], libraries=["outside"])'
    setup = f"from setuptools import *\nsetup(ext_modules=[{extension}], py_modules=[])"
    files = {"outside.h": "int add(int, int);\nconst char *where = __FILE__;", "outside.c": THREE}
    files |= {"demo.c": f"#include <outside.h>\n#define ANSWER add(3, 4)\n{EXTENSION}", "setup.py": setup}
    file = pipeline(write(setuptools_project(tmp_path, f"# {time.time_ns()}"), files), text, "RelWithDebInfo")
    runs = [cli("build", file, "--format=json", *options, cwd=tmp_path) for options in ([], [], ["--no-cache"])]
    assert [("running cp" in run.stderr, json.loads(run.stdout)["cells"][0]["cached"]) for run in runs] == [
        (True, False),
        (False, True),
        (True, False),
    ]
    first, cached, fresh = ([record["sha256"] for record in json.loads(run.stdout)["files"]] for run in runs)
    assert first == cached == fresh
    (module,) = (data for name, data in members(next(tmp_path.glob("dist/*.whl"))).items() if name.endswith(".so"))
    assert (b"shipway-tests" in module, b"\0/opt/vendor/lib\0" in module) == (False, True)


def test_a_prefix_that_a_build_wrote_into_is_made_again(tmp_path):
    code = "assert not os.path.exists(mark := os.environ['MARK'])\nif 'bdist_wheel' in os.sys.argv: open(mark, 'w')"
    file = probe(tmp_path, f"{TWO_CELLS}environment: {{MARK: '{{prefix}}/mark'}}", code)
    assert cli_json("build", file, "-o", tmp_path / "dist", "--jobs", "1")["complete"]


@pytest.mark.parametrize("death", ["SIGKILL", "SIGHUP"])
def test_a_step_that_outlives_its_run_cannot_harm_the_next(tmp_path, death):
    need_linux()
    marker = tmp_path / "first"
    step = f"""
    import os, pathlib, time
    marker = pathlib.Path({str(marker)!r})
    if not marker.exists():
        marker.write_text(str(os.getpid()))
        time.sleep(600)
    """
    file = pipeline(pure_project(tmp_path / "project"), "abi: pure\nsdist: false\nbefore: python step.py")
    write(file.parent, {"step.py": step})
    arguments = ["build", file, "-o", tmp_path / "dist"]
    with subprocess.Popen(command(*arguments), preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as run:
        while not (marker.exists() and marker.read_text()):
            assert run.poll() is None
            time.sleep(0.05)
        orphan = psutil.Process(int(marker.read_text()))
        run.send_signal(getattr(signal, death))
    assert cli_json(*arguments)["complete"]
    assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
