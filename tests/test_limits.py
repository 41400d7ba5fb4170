"""Input past a limit, and a machine that fails, give a message with the cause."""

import errno
import gzip
import os
import subprocess
import tarfile

import pytest

import shipway
from shipway import files
from shipway.errors import PipelineError, ToolError
from shipway.host import dotnet_sdk
from shipway.host.processes import Log
from shipway.machines.gpu import why_no_gpu
from shipway.machines.machine import Machine
from support import command, findings, need_linux, pipeline, write


@pytest.mark.quick
def test_too_many_combinations(tmp_path):
    values = ", ".join(f"{name}: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]" for name in "abcdefg")
    with pytest.raises(PipelineError, match="limit of 10,000"):
        shipway.load(pipeline(tmp_path, f"smoke: {{run: x, with: {{{values}}}}}"))


@pytest.mark.quick
def test_many_overrides_are_planned_unless_each_is_for_every_variant(tmp_path):
    variants = "variants:\n" + "".join(f"  v{n}: {{name: d{n}}}\n" for n in range(1001))
    named = "".join(f"  - {{variant: v{n}, image: i{n}}}\n" for n in range(1001))
    plan = shipway.plan(pipeline(tmp_path, f"{variants}overrides:\n{named}"))
    assert plan.cells[1000].image == "i1000"
    with pytest.raises(PipelineError, match="limit of 1,000,000"):
        shipway.load(pipeline(tmp_path, f"{variants}overrides:\n" + "  - {image: i}\n" * 1000))


@pytest.mark.quick
def test_an_sdist_that_unpacks_too_far_is_refused_at_its_header(tmp_path):
    member = tarfile.TarInfo("demo-1.0/zeros")
    member.size = 4 << 30
    (tmp_path / "demo-1.0.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(1 << 20)))
    assert "past the limit" in findings(tmp_path / "demo-1.0.tar.gz", "readable")[0].full_message


@pytest.mark.parametrize(("redirection", "cause"), [(">&-", "is closed"), ("> /dev/full", "No space left")])
def test_standard_output_that_takes_nothing(redirection, cause):
    shell = [need_linux("sh"), "-c", f'"$@" {redirection}', "-"]
    done = subprocess.run([*shell, *command("explain")], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "standard output" in done.stderr
    assert cause in done.stderr


@pytest.mark.quick
def test_a_full_disk_is_named_by_the_file_that_was_being_written(tmp_path):
    with pytest.raises(OSError, match=r"manifest\.json"), files.replacing(tmp_path / "manifest.json"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_tool_that_fails_is_not_taken_for_an_absent_one(tmp_path, monkeypatch):
    need_linux()
    for name in ("dotnet", "nvidia-smi"):
        (write(tmp_path, {name: "#!/bin/sh\necho version mismatch >&2\nexit 18\n"}) / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "version mismatch" in why_no_gpu("cuda", Machine())
    dotnet_sdk.installed_dotnet.cache_clear()
    with pytest.raises(ToolError, match="version mismatch"):
        dotnet_sdk.dotnet(Log())
