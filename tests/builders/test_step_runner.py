"""The runner that this machine and containers share, and the copy of the tree that it leaves."""

import ast
import os
import sys
from pathlib import Path

import pytest

from shipway.builders.steps import runner
from support import need_linux, write

pytestmark = pytest.mark.quick


def described(root):
    return {
        path.relative_to(root): path.readlink()
        if path.is_symlink()
        else (path.stat().st_mode, path.is_file() and (path.stat().st_mtime_ns, path.read_bytes()))
        for path in root.rglob("*")
    }


def test_a_copy_has_links_modes_times_and_empty_folders_and_nothing_else(tmp_path):
    need_linux()
    source = write(tmp_path / "source", {"assets/a.txt": "new", "run.sh": "", "was a folder": ""})
    (source / "empty").mkdir()
    (source / "run.sh").chmod(0o751)
    (source / "more").symlink_to("assets")
    (source / "dangling").symlink_to("absent")
    target = write(tmp_path / "target", {"assets/a.txt": "old", "deleted/b.txt": "", "was a folder/c": "", "more": ""})
    runner.mirror(source, target)
    assert described(target) == described(source)


def test_shipways_own_files_are_neither_copied_nor_removed(tmp_path):
    source = write(tmp_path / "source", {"p/.shipway-wheels/theirs": ""})
    target = write(tmp_path / "target", {"p/.shipway-wheels/ours": ""})
    runner.mirror(source, target)
    assert [path.name for path in target.glob("p/*/*")] == ["ours"]


def test_links_and_text_that_name_the_old_place_follow_the_copy(tmp_path):
    need_linux()
    source, target = tmp_path / "steps" / "src", tmp_path / "cell" / "src"
    write(source, {"CMakeCache.txt": f"HOME={source}/lib", "a.o": os.fsencode(source) + b"\0", "../prefix/b": "b"})
    (source / "absolute").symlink_to(source / "a.o")
    (source / "outside").symlink_to("../prefix/b")
    runner.mirror(source, target, relocate=True)
    assert (target / "CMakeCache.txt").read_text() == f"HOME={target}/lib"
    assert (target / "a.o").read_bytes() == (source / "a.o").read_bytes()
    assert ((target / "absolute").readlink(), (target / "outside").read_text()) == (target / "a.o", "b")


def run(folder, *lines):
    seen = []

    def execute(command, cwd, environment):
        seen.append((command, cwd, environment.get("A")))

    runner.run_steps([line.split() for line in lines], folder, folder / "prefix", {"PATH": ""}, execute)
    return seen


def test_cd_and_export_hold_for_later_steps(tmp_path):
    write(tmp_path, {"sub/a": ""})
    assert run(tmp_path, "A=1 python x=y", "python", "cd sub", "export A=2", "python3") == [
        ([sys.executable, "x=y"], tmp_path, "1"),
        ([sys.executable], tmp_path, None),
        ([sys.executable], tmp_path / "sub", "2"),
    ]


@pytest.mark.parametrize(("line", "cause"), [("source env.sh", "starts source, which"), ("cd no", "changes to no")])
def test_a_missing_program_or_folder_is_named(tmp_path, line, cause):
    with pytest.raises(LookupError, match=cause):
        run(tmp_path, line)


def test_it_runs_on_a_containers_python():
    tree = ast.parse(Path(runner.__file__).read_bytes(), feature_version=(3, 9))
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    assert {getattr(n, "module", n.names[0].name).partition(".")[0] for n in imports} <= sys.stdlib_module_names
