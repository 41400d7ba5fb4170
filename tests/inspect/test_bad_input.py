import json
import os
import struct
import subprocess
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import shipway
from fuzz import inspect_bytes, seeds
from shipway.inspect import archives
from support import archive, cli, cli_json, command, library, need_linux, run, wheel, write


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    return wheel(folder, {"demo/lib.so": library(folder / "lib.so"), "demo/text.txt": "some words " * 500})


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return seeds(tmp_path_factory.mktemp("seeds"))


def cause(file):
    result = shipway.check(file)
    assert (result.ok, result.exit_status) == (False, 2)
    return " ".join(f"{finding.path} {finding.message}" for finding in result.findings if finding.rule == "readable")


def test_a_cut_download_is_named_and_the_other_files_are_still_checked(tmp_path, good):
    cut = write(tmp_path, {"cut-1.0-py3-none-any.whl": good.read_bytes()[:-100]}) / "cut-1.0-py3-none-any.whl"
    report = cli_json("check", cut, tmp_path / "absent.whl", good, status=2)
    assert [(f["artifact"], "cut short" in f["message"]) for f in report["findings"]] == [
        (cut.name, True),
        ("absent.whl", False),
    ]
    assert [row["verdict"] for row in report["binaries"]] == ["optimized"]


def test_nothing_to_inspect_never_passes(tmp_path):
    write(tmp_path, {"notes.txt": "MZ is how this text starts", "A.class": b"\xca\xfe\xba\xbe\0\0\0\x41"})
    assert cli_json("check", tmp_path, status=3)["ok"] is False
    assert "not a wheel" in cli("check", tmp_path / "notes.txt", status=2).stdout


def test_a_linked_folder_is_followed_once_and_a_closed_one_is_named(tmp_path, good):
    # Root reads everything, unless it gives up that right.
    unprivileged = [need_linux("setpriv"), "--bounding-set=-dac_override,-dac_read_search"]
    (tmp_path / "linked").symlink_to(good.parent)
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "closed").mkdir(0)
    arguments = [*unprivileged * (os.geteuid() == 0), *command("check", tmp_path, "--format=json")]
    done = subprocess.run(arguments, capture_output=True)
    (tmp_path / "closed").rmdir()
    report = json.loads(done.stdout)
    assert done.returncode == 2
    assert [(f["artifact"], "cannot be read" in f["message"]) for f in report["findings"]] == [("closed", True)]
    assert [row["artifact"] for row in report["binaries"]].count(f"linked/{good.name}") == 1


def test_a_damaged_member_that_is_no_binary(tmp_path, good):
    data = bytearray(good.read_bytes())
    data[data.index(b"demo/text.txt") + 30] ^= 0x55
    assert cause(write(tmp_path, {good.name: bytes(data)}) / good.name).startswith(
        "demo/text.txt This could not be checked: damaged"
    )


def test_an_encrypted_member(tmp_path, good):
    data = bytearray(good.read_bytes())
    data[data.index(b"PK\x01\x02") + 8] |= 1
    assert "encrypted" in cause(write(tmp_path, {good.name: bytes(data)}) / good.name)


@pytest.mark.parametrize("name", ["elf", "pe", "macho", "assembly"])
@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.5, 0.97])
def test_a_cut_binary_never_passes(tmp_path, samples, name, share):
    data = samples[name]
    assert cause(wheel(tmp_path, {"demo/lib.dll": data[: int(len(data) * share)]}, tag="any")).startswith(
        "demo/lib.dll "
    )


def test_a_linker_script_may_stand_under_a_librarys_name(tmp_path):
    assert shipway.check(wheel(tmp_path, {"demo/libz.so": "INPUT(libz.so.1)"})).ok


def test_a_name_twice_cannot_hide_a_binary(tmp_path, good):
    twice = write(tmp_path, {good.name: good.read_bytes()}) / good.name
    with pytest.warns(UserWarning, match="Duplicate"), zipfile.ZipFile(twice, "a") as packed:
        packed.writestr("demo/text.txt", "again")
    assert "twice" in cause(twice)


def test_nothing_is_written_whatever_a_member_is_called(tmp_path, samples):
    large = samples["elf"] + os.urandom(17 << 20)
    package = wheel(tmp_path / "in", {"../../escaped.so": large, str(tmp_path / "absolute.so"): samples["elf"]})
    (scratch := tmp_path / "a" / "b").mkdir(parents=True)
    report = cli_json(
        "check", package, status=1, cwd=scratch, env=dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch))
    )
    assert len(report["binaries"]) == 2
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [package]


def test_nested_archives_are_inspected_up_to_a_limit(tmp_path):
    inner = archive(tmp_path / "0.zip", {"slow.so": library(tmp_path / "slow.so", flags=["-O0"])})
    (finding,) = shipway.check(wheel(tmp_path, {"demo/natives.jar": inner})).findings
    assert (finding.rule, finding.path) == ("native-optimized", "demo/natives.jar!/slow.so")
    for depth in range(1, 4):
        inner = archive(tmp_path / f"{depth}.zip", {"inner.zip": inner})
    assert "nested deeper than the limit of 3" in cause(wheel(tmp_path, {"demo/deep.zip": inner}))


def test_limits_on_ratio_size_and_members(tmp_path, good, monkeypatch):
    assert "limit on the ratio" in cause(wheel(tmp_path, {"zeros": bytes(140 << 20)}))
    monkeypatch.setattr(archives, "MAX_UNPACKED", 1000)
    assert "past the limit of 1,000" in cause(good)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    assert "5 members, past the limit of 2" in cause(good)


def test_a_member_that_lies_about_its_size_is_not_unpacked_further(tmp_path):
    package = wheel(tmp_path, {"zeros": bytes(20 << 20)})
    data = bytearray(package.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 100)
    package.write_bytes(data)
    assert "size or CRC" in cause(package)


def test_a_cut_sdist(tmp_path, good):
    write(tmp_path, {"demo-1.0/PKG-INFO": "Name: demo\nVersion: 1.0\n", "demo-1.0/noise": os.urandom(50_000)})
    run(need_linux("tar"), "czf", "whole.tar.gz", "demo-1.0", cwd=tmp_path)
    assert shipway.check([tmp_path / "whole.tar.gz", good]).ok
    assert "cut short" in cause(
        write(tmp_path, {"cut.tar.gz": (tmp_path / "whole.tar.gz").read_bytes()[:-6]}) / "cut.tar.gz"
    )


EDITS = st.lists(
    st.tuples(st.integers(0, 1500) | st.integers(-3000, 20_000), st.binary(min_size=1, max_size=8)),
    min_size=1,
    max_size=6,
)


@pytest.mark.parametrize("name", ["elf", "pe", "macho", "assembly", "fatbin", "pdb", "wheel"])
@given(edits=EDITS)
def test_any_damage_gives_a_report_and_no_exception(samples, name, edits):
    data = bytearray(samples[name])
    for position, patch in edits:
        data[position % len(data) : position % len(data) + len(patch)] = patch
    assert inspect_bytes(bytes(data)).exit_status in (0, 1, 2)
