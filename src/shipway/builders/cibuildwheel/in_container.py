"""What a Linux container gets beside the sources: the steps before the backend, and the compiler cache."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from shipway import files
from shipway.builders import before, compiler_cache
from shipway.builders.backends.recipe import Recipe
from shipway.builders.backends.recipes import backend_named
from shipway.builders.job import Job
from shipway.host import cache
from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.platforms import host_platform

_STEPS = PurePosixPath("/opt/shipway-steps")
PREFIX = _STEPS / "prefix"
_CACHE_PROGRAM, _CACHE_STORE = "/opt/shipway-compiler-cache", "/opt/shipway-compiled"


def project(job: Job[PlatformWheelCell]) -> str:
    return PurePosixPath("/project", job.sources.project.as_posix()).as_posix()


@contextmanager
def turn_to_run_steps(job: Job[PlatformWheelCell]) -> Iterator[None]:
    """The first cell holds the others back until it has filled the prefix."""
    if job.prefix and job.cell.target.os == "linux":
        home = job.prefix.parent
        with cache.locked(f"the steps for {home.name}", job.log):
            if not (home / before.READY).exists():
                files.remove_tree(home)
                job.prefix.mkdir(parents=True)
                yield
                return
    yield


def steps(job: Job[PlatformWheelCell]) -> tuple[list[str], str]:
    """The volumes, and a command for before-all, which also keeps what the steps changed among the sources."""
    if job.prefix is None:
        return [], ""
    fill = before.filler(job, project(job), PREFIX.as_posix())
    commands = [shlex.join(map(fill, words)) for words in before.steps_of(job)]
    variables = 'CC="${CC:-cc}" CXX="${CXX:-c++}" AR="${AR:-ar}" CFLAGS="$CFLAGS -fPIC" CXXFLAGS="$CXXFLAGS -fPIC"'
    variables += f" CMAKE_INSTALL_PREFIX={PREFIX} SHIPWAY_PLATFORM={job.cell.platform}"
    # busybox's find cannot compare the time of a file's last change, so the files are listed before and after.
    listing = "find . -name .git -prune -o ! -type d -exec stat -c '%s %Y %n' '{}' + | sort"
    first = [
        f"mkdir -p {PREFIX}/include {PREFIX}/lib",
        f"{listing} > /tmp/shipway-before",
        f"(cd {shlex.quote(project(job))} && export {variables} && {' && '.join([*commands, 'true'])})",
        f"{listing} | comm -13 /tmp/shipway-before - | cut -d' ' -f3- > {_STEPS}/changed",
        f"{{ test ! -s {_STEPS}/changed || tar -cf {_STEPS}/changed.tar -T {_STEPS}/changed; }}",
        f"touch {_STEPS}/{before.READY}",
    ]
    # The sdist is built as its users get it, beside the libraries that the steps made.
    again = "true" if job.sdist else f"test ! -e {_STEPS}/changed.tar || tar -xf {_STEPS}/changed.tar"
    # The container's user is root, and this machine's has to be able to clear its cache.
    run_once = f"{' && '.join(first)}; status=$?; chmod -R a+rwX {_STEPS}; exit $status"
    command = f"(cd /project && if test -e {_STEPS}/{before.READY}; then {again}; else {run_once}; fi)"
    # cibuildwheel would fill these in.
    for name in ("project", "package"):
        command = command.replace(f"{{{name}}}", f"\\{{{name}}}")
    return [f"{job.prefix.parent}:{_STEPS}"], command


def compiler_cache_for(job: Job[PlatformWheelCell]) -> tuple[list[str], Recipe, str]:
    """The volumes, the recipe, and assignments in a shell's syntax. conda-forge's build runs in any manylinux image."""
    if (name := compiler_cache.wanted(job)) is None:
        return [], Recipe(), ""
    if job.cell.target != host_platform():
        job.note([f"it was built without {name}, which shipway has only for containers of this machine's platform"])
        return [], Recipe(), ""
    if (home := compiler_cache.fetched(job, name)) is None:
        return [], Recipe(), ""
    program = f"{_CACHE_PROGRAM}/bin/{name}"
    recipe = compiler_cache.recipe(name, program, _CACHE_STORE, "/project").then(
        Recipe(variables={"CCACHE_UMASK": "000"})
    )
    # cibuildwheel's own evaluator knows no default for a variable, and a shell does.
    wrapped = " ".join(
        f"""{name}="{program} $(sh -c 'echo ${{{name}:-{usual}}}')\""""
        for name, usual in (("CC", "cc"), ("CXX", "c++"))
    )
    volumes = [f"{home}:{_CACHE_PROGRAM}:ro", f"{compiler_cache.folder(name)}:{_CACHE_STORE}"]
    return volumes, recipe, wrapped if backend_named(job.backend).reads_only_cc else ""
