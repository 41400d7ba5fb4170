import gzip
import io
import lzma
import random
import sys
import tarfile

import pytest

import shipway
from shipway.inspect import helpers
from support import archive, findings, library, members, run, verdicts, wheel, write


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return library(tmp_path_factory.mktemp("slow") / "slow.so", flags=["-O0"]).read_bytes()


@pytest.fixture
def large(tmp_path, slow):
    return wheel(tmp_path, {f"demo/m{n}.so": slow + random.Random(n).randbytes(2 << 20) for n in range(20)})


def test_the_report_is_the_same_on_any_number_of_cores(large, monkeypatch):
    reports = []
    for cores in (1, 2, 16):
        monkeypatch.setattr(helpers, "cores", lambda cores=cores: cores)
        reports.append(shipway.check(large).to_json())
    assert reports == [reports[0]] * 3
    assert len(reports[0]["binaries"]) == 20


def test_a_helper_that_dies_loses_nothing(large, monkeypatch):
    monkeypatch.setattr(helpers, "cores", lambda: 3)
    monkeypatch.setattr(helpers, "_START", "import pickle, sys; pickle.dump(True, sys.stdout.buffer)")
    assert verdicts(large) == ["unoptimized"] * 20


@pytest.mark.parametrize("name", ["demo/large.so", "demo/large.bin"])
def test_every_byte_of_a_large_member_is_hashed(tmp_path, slow, name):
    content = (slow if name.endswith(".so") else b"") + random.Random(0).randbytes(1 << 16) * 330
    package = wheel(tmp_path, {name: content})
    assert not findings(package, "package-valid")
    archive(package, members(package) | {name: content[:-1] + bytes([content[-1] ^ 1])})
    assert [finding.path for finding in findings(package, "package-valid")] == [name]


def test_a_script_needs_no_main_guard(large, tmp_path):
    write(tmp_path, {"script.py": "import shipway, sys\nprint(len(shipway.check(sys.argv[1]).binaries))\n"})
    assert run(sys.executable, tmp_path / "script.py", large).split() == ["20"]


def test_libraries_inside_compressed_members(tmp_path, slow):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        member = tarfile.TarInfo("lib/a.so")
        member.size = len(slow)
        tar.addfile(member, io.BytesIO(slow))
    inside = {"a.so.gz": gzip.compress(slow), "b.so.xz": lzma.compress(slow), "c.tar.gz": packed.getvalue()}
    data = {"text.gz": gzip.compress(b"text" * 5000), "damaged.gz": b"\x1f\x8b\x08 on purpose"}
    result = shipway.check(wheel(tmp_path, inside | data))
    assert [(f.rule, f.path) for f in result.findings] == [
        ("native-optimized", path) for path in ("a.so.gz!/a.so", "b.so.xz!/b.so", "c.tar.gz!/lib/a.so")
    ]
    assert findings(wheel(tmp_path, {"a.so.gz": inside["a.so.gz"][:-20]}), "readable")


@pytest.mark.quick
def test_a_module_that_is_only_the_text_of_a_link(tmp_path):
    links = {"demo/m.abi3.so": "../build/m.abi3.so", "demo/libk.so": "libk.so.1"}
    assert [finding.path for finding in findings(wheel(tmp_path, links), "readable")] == ["demo/m.abi3.so"]


def test_a_file_in_a_folder_is_named_by_its_path_there(tmp_path, slow):
    write(tmp_path / "tree", {"one/a.so": slow, "two/a.so": slow})
    assert [f.path for f in findings(tmp_path / "tree", "native-optimized")] == ["one/a.so", "two/a.so"]
    waivers = write(tmp_path, {"w.yml": "waivers: [{rule: native-optimized, path: a.so, reason: r}]"}) / "w.yml"
    assert not findings(tmp_path / "tree", "native-optimized", waivers=waivers)
