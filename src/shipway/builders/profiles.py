"""The files in which the runtimes of GCC, LLVM and MSVC record a profile."""

import math
import re
import shutil
import struct
from contextlib import suppress
from pathlib import Path, PurePath

from shipway import files
from shipway.builders.job import Job
from shipway.errors import BuildError, ToolError
from shipway.host import conda_forge, tools
from shipway.host.processes import output_of

# In a .gcda file, this tag is followed by the record's length, the number of runs and the highest count.
_GCC_SUMMARY = re.compile(rb"\0\0\0\xa1.{8}(.{4})", re.DOTALL)
# The oldest LLVM that reads each version of the raw format. Every later compiler reads what that has merged.
_LLVM_FOR_FORMAT = {7: 13, 8: 14, 9: 18, 10: 19}
# Importing a small module runs nothing this often.
_FEWEST_COUNTS = 10


def redirecting(compiled_in: str, folder: Path) -> dict[str, str]:
    """Return the variables with which instrumented code writes to `folder`, and not to the one compiled into it."""
    return {
        "GCOV_PREFIX": str(folder),
        "GCOV_PREFIX_STRIP": str(len(PurePath(compiled_in).parts) - 1),
        "LLVM_PROFILE_FILE": str(folder / "%m.profraw"),
        "VCPROFILE_PATH": str(folder),
    }


def collect(recorded: Path, profile: Path, job: Job) -> tuple[bool, bool]:
    """Put what training has recorded into `profile`, and return whether it has counts of GCC, and of LLVM.

    Raise BuildError if next to no native code has run.
    """
    if _highest_count(recorded, job) < _FEWEST_COUNTS:
        raise BuildError(
            "the training run reached no native code, or the build ignored the flags that instrument it. Under "
            '"pgo", name a command that works the compiled modules hard, and let the build read CFLAGS and LDFLAGS'
        )
    # Programs that ran during the build have written counts too.
    files.remove_tree(profile)
    shutil.copytree(recorded, profile)
    for database in job.work.rglob("*.pgd"):
        for file in () if database.is_relative_to(profile) else (database, *recorded.glob(f"{database.stem}!*.pgc")):
            files.copy(file, profile / "msvc" / database.parent.relative_to(job.work) / file.name)
    return any(profile.rglob("*.gcda")), any(profile.glob("*.profdata"))


def restore_for_msvc(profile: Path, work: Path) -> None:
    """Put each of MSVC's .pgd files and its counts back beside its binary, where the linker looks for them."""
    if (profile / "msvc").is_dir():
        shutil.copytree(profile / "msvc", work, dirs_exist_ok=True)


def _highest_count(folder: Path, job: Job) -> float:
    """Merge LLVM's files in a folder into default.profdata, and return how often the busiest code has run."""
    summaries = (_GCC_SUMMARY.search(file.read_bytes()) for file in folder.rglob("*.gcda"))
    counts = [int.from_bytes(found[1], "little") for found in summaries if found]
    if raw := sorted(folder.glob("*.profraw")):
        program = _llvm_profdata(raw[0], job)
        job.log.run([program, "merge", "--output", folder / "default.profdata", *raw])
        shown = job.log.run([program, "show", folder / "default.profdata"])
        counts += map(int, re.findall(r"Maximum .*count: (\d+)", shown))
    # MSVC's format is not public.
    return math.inf if any(folder.glob("*.pgc")) else max(counts, default=0)


def _llvm_profdata(raw: Path, job: Job) -> str:
    """Return an llvm-profdata that reads this raw profile: the toolchain's own, or else one from conda-forge."""
    version = _LLVM_FOR_FORMAT.get(struct.unpack_from("<I", raw.read_bytes(), 8)[0])
    own: list[str | None] = [tools.which(f"llvm-profdata-{version}")]
    if not job.spec.in_container:
        own += map(
            str, Path((output_of(["rustc", "--print=sysroot"]) or ".").strip()).glob("lib/rustlib/*/bin/llvm-profdata*")
        )
        own += [(output_of(["xcrun", "--find", "llvm-profdata"]) or "").strip()]
    for program in filter(None, own):
        with suppress(ToolError):
            if output_of([program, "show", str(raw)]):
                return program
    home = conda_forge.from_conda_forge([f"llvm-tools={version}" if version else "llvm-tools"], job.log)
    return str(tools.which(*(str(home / place / "llvm-profdata") for place in ("bin", "Library/bin"))))
