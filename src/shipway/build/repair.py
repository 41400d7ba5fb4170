"""Bundle a host-built wheel's libraries with the platform's own repair tool."""

import re
import sys

from shipway.build import tools
from shipway.build.job import Job
from shipway.build.wheel_tree import WheelTree
from shipway.pipeline.accelerators import ACCELERATORS


def excluded_libraries(job: Job) -> list[str]:
    """Patterns for what users get elsewhere. A GPU runtime would also make the wheel outgrow an index."""
    accelerator = ACCELERATORS.get(job.cell.accelerator or "")
    windows = job.platform is not None and job.platform.os == "windows"
    forms = ("{}.dll", "{}64_*.dll", "{}_*.dll") if windows else ("lib{}.so*", "lib{}[0-9_-]*.so*")
    runtime = [form.format(stem) for stem in (accelerator.repair_excludes if accelerator else ()) for form in forms]
    return [*runtime, *job.release.settings.external]


def repair_options(job: Job) -> list[str]:
    """What the platform's repair tool is told, under either builder. Each has its own idea of a pattern."""
    patterns, system = excluded_libraries(job), job.platform.os if job.platform else None
    options = []
    if system == "windows":
        patterns = [re.sub(r"\[[^]]*\]|[^\w.+-]", "*", pattern) for pattern in patterns]
    elif system == "macos" and patterns:
        patterns = list(filter(None, map(_substring, patterns)))
        # It fails on an absent library before it looks at what is excluded. The gate reports any other that is absent.
        options.append("--ignore-missing-dependencies")
    for pattern in patterns:
        options += ["--exclude", pattern]
    return options


def _substring(pattern: str) -> str:
    """delocate looks for this in a library's real path, which can have a version that its name has not."""
    stem = re.sub(r"(\.\d+)*\.dylib$", ".", f"/{pattern}")
    pieces = re.split(r"\[[^]]*\]|[*?]", stem)
    return max((piece for piece in pieces if piece.strip("/.")), key=len, default="")


def repair(tree: WheelTree, job: Job) -> WheelTree:
    for file, image in tree.images() if job.platform and job.platform.os == "linux" else ():
        needs_libc = any(need.name.startswith("libc.") for need in image.linkage.needs)
        if image.format == "elf" and image.linkage.exports.starting_with("PyInit_") and not needs_libc:
            # auditwheel tells glibc from musl by this entry, and fails on an extension that has none.
            libc = f"libc.musl-{image.arch}.so.1" if job.platform and job.platform.musl else "libc.so.6"
            job.log.run([tools.which("patchelf") or "patchelf", "--add-needed", libc, file])
    wheel = tree.pack(job.folder("unrepaired"))
    output, excluded = job.folder("repaired"), repair_options(job)
    commands = {
        "darwin": ["delocate.cmd.delocate_wheel", "--ignore-missing-dependencies", *excluded, "--wheel-dir"],
        "win32": ["delvewheel", "repair", "--ignore-existing", *excluded, "--wheel-dir"],
    }
    command = commands.get(sys.platform, ["auditwheel", "repair", *excluded, "--wheel-dir"])
    job.log.step(f"repairing with {command[0].partition('.')[0]}")
    job.log.run([sys.executable, "-m", *command, output, wheel], env=job.environment())
    return WheelTree(next(output.glob("*.whl")), job.folder("repaired-tree"))
