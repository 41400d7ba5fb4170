"""The oldest machine, borrowed libraries, musl's loader and wine."""

import os

import pytest

from shipway.machines import oldest
from shipway.rules.targets import wheel_target
from support import THIS_PYTHON, cli, from_conda_forge, library, need, need_linux, wheel, write, zig
from tried import extension, found, pure, statuses, tried

AVX2 = '__attribute__((constructor)) static void start(void) { __asm__("vpaddd %ymm0,%ymm0,%ymm0"); }'


@pytest.fixture
def qemu():
    need_linux("qemu-x86_64-static")
    from_conda_forge(f"python={THIS_PYTHON}", "python")


def package(folder, tag="manylinux_2_17_x86_64", start="from demo import _c", **options):
    return wheel(folder, {"demo/__init__.py": start, "demo/_c.abi3.so": extension(folder, **options)}, tag)


def test_a_sound_extension_passes_everywhere_and_may_start_this_machines_programs(tmp_path, qemu):
    file = package(tmp_path, start="import subprocess; subprocess.run(['ls'], check=True)")
    report = tried(file, "--run", "python -c 'from demo import _c; assert _c.answer() == 42'")
    assert statuses(report) == {"clean": "passed", "lowest": "not run", "neighbours": "not run"} | dict.fromkeys(
        ("oldest-machine", "nothing-borrowed"), "passed"
    )
    assert (report["trials"][2]["machine"], report["findings"]) == ("glibc 2.17, no AVX", [])


def test_a_newer_instruction_fails_unless_the_pipeline_states_that_baseline(tmp_path, qemu):
    file = package(tmp_path, code=AVX2)
    (error,) = found(tried(file, "--only", "oldest-machine", status=1), "error")
    assert "`import demo` fails on glibc 2.17, no AVX: Python was ended by SIGILL" in error["message"]
    assert "-march=native" in error["fix"]
    files = {"pyproject.toml": '[project]\nname = "demo"', "release.yml": "configuration: Release\nbaseline: x86-64-v3"}
    report = tried(file, "--only", "oldest-machine", "--pipeline", write(tmp_path, files) / "release.yml")
    assert report["trials"][0]["machine"] == "glibc 2.17, no AVX-512"


def test_a_wheel_for_a_later_processor_than_this_one_is_not_run(tmp_path):
    need_linux()
    file = package(tmp_path, start="import os, signal; os.kill(os.getpid(), signal.SIGILL)")
    # numpy reads its variable as it is imported, and one for Python gets this run a process that starts anew.
    older = {"NPY_DISABLE_CPU_FEATURES": "X86_V4", "PYTHONHASHSEED": "0"}
    for level, status, outcome in (("v4", 3, "not run"), ("v3", 1, "failed")):
        files = {"pyproject.toml": '[project]\nname = "demo"'}
        write(tmp_path, files | {"release.yml": f"configuration: Release\nbaseline: x86-64-{level}"})
        report = tried(file, "--only", "clean", "--pipeline", tmp_path / "release.yml", env=older, status=status)
        assert statuses(report) == {"clean": outcome}


def test_a_newer_runtime_than_the_tag_promises_fails_in_the_loaders_words(tmp_path, qemu):
    of_glibc = "#include <sys/random.h>\nint f(void *p) { return getrandom(p, 1, 0); }"
    of_libstdcxx = 'void later(void) __asm__("_ZNSt10filesystem12current_pathEv"); void f(void) { later(); }'
    members = {
        "demo/__init__.py": "",
        "demo/_a.abi3.so": extension(tmp_path, "_a", of_glibc, compiler=[need("gcc")]),
        "demo/_b.abi3.so": extension(tmp_path, "_b", of_libstdcxx, ["-lstdc++"], [need("gcc")]),
        "asks.py": "import ctypes; ctypes.CDLL(None).gettid",
    }
    report = tried(wheel(tmp_path, members, "manylinux1_x86_64"), "--only=clean,oldest-machine", status=1)
    assert statuses(report) == {"clean": "passed", "oldest-machine": "failed"}
    for words, error in zip(
        ("undefined symbol: gettid", "GLIBC_2.25", "GLIBCXX_"), found(report, "error"), strict=True
    ):
        assert words in error["message"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("tag", "own", "title"),
    [
        ("manylinux_2_39_x86_64", (2, 36), "glibc 2.39, no AVX-512"),
        ("manylinux_2_39_x86_64", (2, 39), "this machine's glibc, no AVX"),
        ("manylinux_2_35_x86_64", (2, 36), "this machine's glibc, no AVX"),
        ("manylinux_2_39_aarch64", (2, 39), "glibc 2.39, ARMv8.0"),
    ],
)
def test_a_late_tag_gets_the_oldest_processor_that_its_glibc_starts_on(monkeypatch, tag, own, title):
    need_linux()
    monkeypatch.setattr("shipway.machines.machine.libc_ver", lambda: ("glibc", "{}.{}".format(*own)))
    monkeypatch.setattr(oldest, "emulator_for", lambda arch: "qemu")
    monkeypatch.setattr(oldest, "_old_libraries", lambda *_: ())
    assert oldest.oldest_machine(wheel_target((tag,)), (), None).title == title


def test_a_machine_that_cannot_be_had_is_not_run_and_says_what_to_install(tmp_path):
    need_linux()
    report = tried(package(tmp_path), env={"PATH": str(tmp_path)})
    assert (statuses(report)["clean"], statuses(report)["oldest-machine"]) == ("passed", "not run")
    assert "apt install qemu-user-static" in found(report, "note")[0]["message"]
    shown = cli("try", wheel(tmp_path, {"demo.py": ""}, "macosx_11_0_arm64"), status=3).stdout
    assert "nothing was tried" in shown


@pytest.mark.parametrize(
    ("start", "is_linked", "severity"),
    [
        ("from demo import _c", True, "error"),
        ("import ctypes; ctypes.CDLL({library!r})", False, "error"),
        ("import ctypes\ntry: ctypes.CDLL({library!r})\nexcept OSError: pass", False, "warning"),
        ("import ssl, sqlite3, ctypes; ctypes.CDLL('libz.so.1')", False, None),
    ],
    ids=["by its search path", "by ctypes", "if it is there", "what Python and the platform bring"],
)
def test_a_library_of_this_machine_is_borrowed(tmp_path, start, is_linked, severity):
    need_linux()
    helper = library(tmp_path / "build" / "libhelp.so", flags=["-O2", "-Wl,-soname,libhelp.so"])
    linked = {"code": "int add(int, int); int f(void) { return add(1, 2); }"}
    linked["flags"] = [helper, f"-Wl,-rpath,{helper.parent}"]
    file = package(tmp_path, start=start.format(library=str(helper)), **(linked if is_linked else {}))
    report = tried(file, "--only", "nothing-borrowed", status=int(severity == "error"))
    assert [(f["severity"], f["symbol"]) for f in report["findings"]] == [(severity, "libhelp.so")] * bool(severity)
    if is_linked:
        files = {
            "pyproject.toml": '[project]\nname = "demo"',
            "release.yml": "configuration: Release\nexternal: libhelp*",
        }
        tried(file, "--only", "nothing-borrowed", "--pipeline", write(tmp_path, files) / "release.yml")


def test_the_developers_library_path_does_not_help(tmp_path):
    need_linux()
    library(tmp_path / "libhelp.so")
    file = pure(tmp_path, {"demo.py": "import ctypes; ctypes.CDLL('libhelp.so')"})
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    assert found(tried(file, status=1, env={"LD_LIBRARY_PATH": path}), "error")[0]["symbol"] == "libhelp.so"


@pytest.mark.parametrize("symbol", ["getpid", "gnu_get_libc_version"])
def test_musls_loader_binds_every_symbol_of_a_musllinux_wheel(tmp_path, symbol):
    need_linux("musl-ldd")
    code = f'int other(void) __asm__("{symbol}"); int f(void) {{ return other(); }}'
    file = package(tmp_path, "musllinux_1_2_x86_64", code=code, compiler=zig("x86_64-linux-musl"))
    report = tried(file, status=int(symbol != "getpid"))
    assert [finding["symbol"] for finding in found(report, "error")] == [symbol] * (symbol != "getpid")
    assert (statuses(report)["clean"], report["trials"][2]["machine"]) == ("not run", "musl's loader")


def test_a_windows_wheel_is_tried_under_wine_with_none_of_condas_packages(tmp_path):
    need_linux("wine")
    files = {"demo/__init__.py": "import winreg", "other.py": "import pip"}
    report = tried(wheel(tmp_path, files, "win_amd64", python="py3-none"), status=1)
    assert [finding["message"].partition(":")[0] for finding in found(report, "error")] == [
        "`import other` fails on wine"
    ]


def test_a_system_library_that_c_code_opens_if_it_can_is_only_a_note(tmp_path):
    need_linux("gfortran")
    code = '#include <dlfcn.h>\n__attribute__((constructor)) static void f(void) { dlopen("libgfortran.so.5", 1); }'
    report = tried(package(tmp_path, code=code), "--only", "nothing-borrowed")
    assert [(finding["severity"], finding["symbol"]) for finding in report["findings"]] == [
        ("note", "libgfortran.so.5")
    ]
