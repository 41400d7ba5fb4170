"""The promises to programs: names and signatures."""

import inspect
import pickle
import sys

import shipway
from shipway.inspect.artifacts import inspect_files
from support import library, run, wheel, write


def test_the_public_names():
    assert all(getattr(shipway, name) for name in shipway.__all__)
    assert list(inspect.signature(shipway.check).parameters) == [
        "paths",
        "pipeline",
        "waivers",
        "strict",
        "progress",
        "previous",
    ]


def test_check_takes_one_path_or_many_and_reports_progress(tmp_path):
    file, seen = library(tmp_path / "a.so", flags=["-O0"]), []
    result = shipway.check(str(file), progress=lambda name, share: seen.append((name, share)))
    assert result == shipway.check([tmp_path])
    assert (result.ok, result.exit_status, seen) == (False, 1, [("a.so", 1)])
    assert (result.binaries[0].artifact, result.binaries[0].path, result.binaries[0].format) == ("a.so", "a.so", "elf")


def test_facts_can_be_pickled(tmp_path):
    members = {name: library(tmp_path / name) for name in ("a.so", "a.dll", "a.dylib")}
    (artifact,) = inspect_files([wheel(tmp_path, members)])
    copy = pickle.loads(pickle.dumps(artifact))
    assert copy == artifact
    assert ["add" in binary.linkage.exports for binary in copy.binaries] == [True] * 3


def test_help_loads_nothing_heavy():
    heavy = {"numpy", "pydantic", "requests", "jinja2", "elftools", "cibuildwheel"}
    script = "import shipway.cli.commands, sys; shipway.cli.commands.run(['--help']); print(*sys.modules)"
    assert not heavy & set(run(sys.executable, "-c", script).split())


def loaded_by(*words):
    script = "import shipway.cli.commands, sys; shipway.cli.commands.run(sys.argv[1:]); print(*sys.modules)"
    return set(run(sys.executable, "-c", script, *words).split())


def test_a_plain_check_loads_only_what_it_uses(tmp_path):
    loaded = loaded_by("check", wheel(tmp_path, {"demo/a.so": library(tmp_path / "a.so")}))
    assert "shipway.inspect.formats.elf" in loaded
    assert not loaded & {"pydantic", "yaml", "tomllib", "pefile", "elftools", "packaging.requirements", "numpy.ma"}
    assert not loaded & {"capstone.arm_const", "shipway.builders", "shipway.ci", "shipway.rules.index_ready"}
    assert not loaded & {"email.parser", "shipway.rules.trial_results", "shipway.rules.change"}
    assert "numpy._typing._dtype_like" not in loaded


def test_check_can_tune_its_process_before_numpy_is_loaded():
    assert "numpy" not in run(sys.executable, "-c", "import shipway.cli.check, sys; print(*sys.modules)").split()


def test_plan_loads_nothing_that_reads_or_sends_packages(tmp_path):
    write(tmp_path, {"pyproject.toml": '[project]\nname = "demo"\nversion = "1"\n', "p.yml": "configuration: Release"})
    loaded = loaded_by("plan", tmp_path / "p.yml")
    assert "shipway.pipeline.planning" in loaded
    assert not loaded & {"numpy", "requests", "jinja2", "cibuildwheel", "shipway.inspect.facts", "shipway.rules.gate"}
    assert "importlib.metadata" not in loaded


def test_a_skipped_module_still_works_when_it_is_used():
    script = "from shipway.internals import needless_imports; needless_imports.skip_for_inspection(); "
    script += "from capstone.x86 import X86Op; print(X86Op.__module__)"
    assert run(sys.executable, "-c", script).split() == ["capstone.x86"]
