"""What PyPI refuses in a wheel or an sdist, and the nearest thing that it takes."""

import io
import random
import tarfile
import zipfile

import pytest

from support import cli, findings, pipeline, wheel

pytestmark = pytest.mark.quick
ENTRY_POINTS = "demo-1.0.dist-info/entry_points.txt"
ARMORED = "__pyarmor__(__name__, __file__, b'')"


def built(members=(), **options):
    return lambda folder: wheel(folder, {"a.py": ""} | dict(members), **options)


def stating(*lines, version="2.4"):
    return built(core="\n".join([f"Metadata-Version: {version}", *lines]))


def renamed(file_name, **options):
    return lambda folder: built(**options)(folder).rename(folder / file_name)


def edited(change, members=()):
    def make(folder):
        file = built(members)(folder)
        file.write_bytes(change(file.read_bytes()))
        return file

    return make


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def repacked(stream=io.BytesIO, contents=(), **attributes):
    def change(data):
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := stream(), "w") as new:
            for info in old.infolist():
                content = dict(contents).get(info.filename, old.read(info))
                for name, value in attributes.items():
                    setattr(info, name, value)
                new.writestr(info, content)
        return out.getvalue()

    return edited(change)


def in_zip64(data):
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            with new.open(name, "w", force_zip64=True) as stream:
                stream.write(old.read(name))
    return out.getvalue()


def sdist(members=(), text="", name="demo-1.0.tar.gz", kind=tarfile.REGTYPE):
    def make(folder):
        described = f"Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n{text}"
        with tarfile.open(folder / name, "w:gz", format=tarfile.GNU_FORMAT) as archive:
            for path, content in {"demo-1.0/PKG-INFO": described, "demo-1.0/a.py": "", **dict(members)}.items():
                info = tarfile.TarInfo(path)
                info.size = len(content)
                info.type = tarfile.REGTYPE if path.endswith("PKG-INFO") else kind
                archive.addfile(info, io.BytesIO(content.encode()))
        return folder / name

    return make


REFUSED = [
    *(
        (built(tag=tag), f"the tag {tag}")
        for tag in (
            "manylinux1_aarch64",
            "manylinux2014_riscv64",
            "manylinux_2_36_loongarch64",
            "musllinux_1_2_ppc64",
            "macosx_16_0_arm64",
            "macosx_11_0_aarch64",
            "android_24_arm64",
            "ios_13_0_arm64",
            "pyodide_2024_0_wasm32",
        )
    ),
    (stating(version="2.0"), 'Metadata-Version "2.0"'),
    (stating(version="2.6"), 'Metadata-Version "2.6"'),
    (stating("Colour: red"), 'field "colour"'),
    (stating("Summary: a", "Summary: b"), 'field "summary"'),
    (stating("Summary: a\n b"), "single line"),
    (stating("License-Expression: MIT", version="2.1"), "introduced in metadata version 2.4"),
    (stating("License-Expression: Mine"), "'Mine'"),
    (stating("License-File: ../COPYING"), "../COPYING"),
    (stating("Requires-Python: 3.11"), "'3.11'"),
    (stating("Requires-Dist: a >= 1.*.*"), "requires-dist"),
    (stating("Provides-Extra: a b"), "'a b'"),
    (stating("Description-Content-Type: text/html"), "text/html"),
    (stating("Dynamic: Version"), "dynamic"),
    (stating("Dynamic: Dynamic"), "Dynamic names itself"),
    (stating("Author-email: none"), 'address "none"'),
    (stating("Maintainer-email: A <a@b.invalid>"), 'maintainer\'s email address "a@b.invalid"'),
    (stating("Project-URL: Home, example.org"), '"example.org" is not a valid URL'),
    (stating("Project-URL: Source, git+https://example.org/a"), '"git+https://example.org/a" is not'),
    (stating("Project-URL: Home"), '"" is not a valid URL'),
    (stating("Project-URL: , https://example.org"), 'label "" is empty'),
    (stating("Project-URL: A, https://example.org", "Project-URL: A, https://example.org"), 'field "project-url"'),
    (stating("Home-page: ftp://example.org"), '"ftp://example.org" is not'),
    (stating("Download-URL: a.zip"), '"a.zip" is not'),
    (stating("Provides-Dist: a @ https://example.org/a.zip"), 'the requirement "a @'),
    (stating("Obsoletes-Dist: a b"), 'the requirement "a b"'),
    (sdist(text="\n`a"), "does not render"),
    (sdist(text="Description-Content-Type: text/markdown\n\n\n"), "nothing but white space"),
    (built({ENTRY_POINTS: "[console_scripts]\na+b = a:b"}), 'the script "a+b"'),
    (built({ENTRY_POINTS: "[gui_scripts]\n../a = a:b"}), 'the script "../a"'),
    (built({ENTRY_POINTS: "[a]\nb = c\nb = d"}), "entry points cannot be read"),
    (built({ENTRY_POINTS: b"\xff"}), "entry points cannot be read"),
    (renamed("demo-1.0.0-cp311-abi3-win32.whl"), "looks for demo-1.0.0.dist-info/METADATA"),
    (renamed("demo-1.0-cp311-abi3-win32.whl", name="Demo"), "looks for demo-1.0.dist-info/METADATA"),
    (renamed(f"demo-1.0-{'1' * 217}-cp311-abi3-win32.whl"), "longer than 246 bytes"),
    (repacked(contents={"demo-1.0.dist-info/RECORD": b"\xff"}), "RECORD cannot be read"),
    (repacked(compress_type=zipfile.ZIP_BZIP2), "neither stored nor deflated"),
    (repacked(contents={"demo-1.0.dist-info/RECORD": b"a.py,,\r\r\n"}), "a blank line"),
    (repacked(extra=b"\0"), "malformed or repeated extra field"),
    (repacked(extra=b"\1\0\0\0" * 2), "malformed or repeated extra field"),
    (repacked(extra=b"\1\0\x20\0" + bytes(32)), "malformed or repeated extra field"),
    (repacked(extra=b"\1\0\x10\0" + b"\1" * 16), "malformed or repeated extra field"),
    (repacked(extra=b"up\6\0\1\0\0\0\0\t"), "malformed or repeated extra field"),
    (repacked(comment=b"a"), "has a comment"),
    (repacked(Pipe), "data descriptor"),
    (built({"a\tb": ""}), "printable UTF-8"),
    (edited(lambda data: data.replace(b"a.py", b"b.py", 1)), "printable UTF-8"),
    (edited(lambda data: data[:22] + b"\1" + data[23:]), "disagrees with the zip directory"),
    (edited(lambda data: b"#!python\n" + data), "stray bytes lie before a.py"),
    (edited(lambda data: data + b"\0"), "stray bytes follow"),
    (built({"b.py": ARMORED}), "b.py has the marks"),
    (built({"late.py": random.Random(0).randbytes(1 << 20).hex() + ARMORED}), "late.py has the marks"),
    (built({"b.pye": "---BEGIN PYE FILE---\n---END PYE FILE---"}), "b.pye has the marks"),
    (sdist({"demo-1.0/b.py": " " * 2000 + ARMORED}), "b.py has the marks"),
    (sdist({"other/a.py": ""}), "one top-level folder"),
    (sdist({"demo-1.0/a": ""}, kind=tarfile.GNUTYPE_SPARSE), "sparse"),
    (sdist(text="License-File: COPYING"), "it lacks COPYING"),
    (sdist(name="demo-1.0.0.tar.gz"), "has to begin with demo-1.0.tar.gz"),
]
TAKEN = [
    *(
        built(tag=tag)
        for tag in (
            "manylinux2014_ppc64",
            "musllinux_1_2_riscv64",
            "macosx_10_13_universal2",
            "macosx_26_0_arm64",
            "android_24_arm64_v8a",
            "ios_13_0_arm64_iphonesimulator",
            "pyemscripten_2026_0_wasm32",
        )
    ),
    built(version="1.0RC1"),
    stating("Home-page: UNKNOWN", "Author-email: UNKNOWN", "Download-URL: ", "License-File: COPYING", version="2.1"),
    stating("License: UNKNOWN", "License-Expression: MIT", "Dynamic: License-File"),
    stating("Author-email: Ann <a@example.org>", "Project-URL: Home, HTTPS://example.org/a b#c"),
    # PyPI validates no address in a list.
    stating("Author-email: Ann, Bob <b@example.org>"),
    stating("Provides-Dist: a (==1.0)"),
    built({ENTRY_POINTS: "[console_scripts]\na = a:b\nA = a:b\né.1-_ = a:b\n[other]\na+b = 100%"}),
    built({"é.py": "", "folder/": "", "a.txt": ARMORED}),
    edited(in_zip64),
    repacked(extra=b"UT\1\0\0" * 2),
    edited(lambda data: data[:-2] + b"\2\0hi"),
    sdist({"demo-1.0/COPYING": ""}, "License-File: COPYING\n\nSome *text*."),
    sdist(text="Description-Content-Type: text/markdown; variant=GFM\n\n`a"),
]


def refusals(file, repository):
    settings = pipeline(file.parent, f"publish: {{pypi: {{repository: {repository}}}}}")
    return " ".join(finding.message for finding in findings(file, "index-ready", pipeline=settings))


@pytest.mark.parametrize(("make", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_only_pypi_refuses(tmp_path, make, cause):
    assert cause in refusals(file := make(tmp_path), "pypi")
    assert refusals(file, "own") == ""


@pytest.mark.parametrize("make", TAKEN, ids=range(len(TAKEN)))
def test_pypi_takes(tmp_path, make):
    assert refusals(make(tmp_path), "pypi") == ""


def test_the_command_searches_the_archive_if_it_has_a_pipeline(tmp_path):
    file = built({"b.py": ARMORED})(tmp_path)
    settings = pipeline(tmp_path, "publish: {pypi: {repository: pypi}}")
    assert "b.py has the marks" in cli("check", file, "--pipeline", settings, status=1).output
