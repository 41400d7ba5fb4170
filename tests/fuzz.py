"""Fuzz the readers and the rules: `python dev.py fuzz`. The property tests share the seeds and the target."""

import sys
import tempfile
import zipfile
from pathlib import Path


def seeds(folder):
    from support import WINDOWS, device_code, library, need, need_linux, run, wheel, write, zig

    write(folder, {"a.cs": 'class A { [System.Runtime.InteropServices.DllImport("x")] static extern int add(); }'})
    run(need_linux("mcs"), "-target:library", "-debug", "a.cs", cwd=folder)
    files = {
        "elf": library(folder / "lib.so", flags=["-O0"]),
        "pe": library(folder / "lib.dll", flags=["-O0"], compiler=[need("x86_64-w64-mingw32-gcc")]),
        "macho": library(folder / "lib.dylib", flags=["-O0"]),
        "assembly": folder / "a.dll",
        "fatbin": device_code(folder / "k.fatbin", "-Xfatbin=-compress-all", architectures=["80", "ptx80"]),
        "wheel": wheel(folder, {"demo/lib.so": folder / "lib.so"}),
    }
    run(*zig(WINDOWS), "-shared", "-O2", "-g", folder / "lib.dll.c", "-o", folder / "debug.dll", cwd=folder)
    return {name: file.read_bytes() for name, file in (files | {"pdb": folder / "debug.pdb"}).items()}


def inspect_bytes(data):
    """As a package if it looks like one, and otherwise as a member, through every rule and two reports."""
    import shipway

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "demo-1.0-py3-none-manylinux_2_17_x86_64.whl")
        if data.startswith(b"PK"):
            file.write_bytes(data)
        else:
            with zipfile.ZipFile(file, "w") as package:
                package.writestr("demo/a.pdb" if data.startswith((b"Microsoft", b"BSJB")) else "demo/a.so", data)
        result = shipway.check(file)
    assert result.render("text")
    assert result.render("json")
    return result


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["shipway"]):
        import shipway.inspect.formats.elf
        import shipway.inspect.formats.pe
        import shipway.inspect.machine.aarch64
        import shipway.inspect.machine.x86
        import shipway.inspect.reading  # noqa: F401

    corpus = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in seeds(Path(scratch)).items():
            (corpus / name).write_bytes(content)
    atheris.Setup([*sys.argv, "-timeout=10", "-max_len=65536", f"-artifact_prefix={corpus}/"], inspect_bytes)
    atheris.Fuzz()
