"""A stand-in for docker, with which the real cibuildwheel builds where no container engine runs.

A container is a scratch folder as the root under bubblewrap, with this machine's system and this Python inside.
"""

import json
import os
import platform
import shutil
import sys
from pathlib import Path

state = Path(os.environ["ENGINE_STATE"])
verb, *arguments = sys.argv[1:]


def enter(name, command):
    options = ["--bind", state / name, "/", "--dev", "/dev", "--proc", "/proc", "--clearenv"]
    for folder in ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", sys.base_prefix, sys.prefix):
        options += ["--ro-bind-try", folder, folder]
    for python in ("cp39-cp39", "cp{0}{1}-cp{0}{1}".format(*sys.version_info)):
        options += ["--ro-bind", sys.prefix, f"/opt/python/{python}"]
    if other := os.environ.get("ENGINE_PYTHON_3_12"):
        base = Path(other, "bin", "python").resolve().parent.parent
        options += ["--ro-bind", base, base, "--ro-bind", other, "/opt/python/cp312-cp312"]
    for volume in (state / f"{name}.volumes").read_text().splitlines():
        options += ["--ro-bind" if volume.endswith(":ro") else "--bind", *volume.split(":")[:2]]
    # How this machine reaches its package index.
    variables = {
        k: v for k, v in os.environ.items() if k.upper().endswith(("_PROXY", "_CERT", "_CA_BUNDLE", "INDEX_URL"))
    }
    variables |= {"PATH": f"/usr/bin:/bin:{sys.prefix}/bin", "HOME": "/tmp", "CIBUILDWHEEL": "1"}
    # As a manylinux image does.
    variables["AUDITWHEEL_PLAT"] = f"manylinux_{platform.libc_ver()[1].replace('.', '_')}_x86_64"
    options += [word for pair in variables.items() for word in ("--setenv", *pair)]
    os.execvp("bwrap", ["bwrap", *map(str, options), *command])


if verb == "--version":
    print("Docker version 28.0.0")
elif verb == "version":
    print(json.dumps({side: {"ApiVersion": "1.45", "Version": "28.0.0"} for side in ("Client", "Server")}))
elif verb == "image":
    print("linux/amd64")
elif verb == "create":
    name = next(word[7:] for word in arguments if word.startswith("--name="))
    (state / name / "tmp").mkdir(parents=True)
    volumes = (word.removeprefix("--volume=") for word in arguments if word.startswith("--volume="))
    (state / f"{name}.volumes").write_text("\n".join(volumes))
    for file in (word.removeprefix("--cidfile=") for word in arguments if word.startswith("--cidfile=")):
        Path(file).write_text(name)
    with (state / "images").open("a") as images:
        print(arguments[-2], file=images)
elif verb == "start":
    enter(arguments[-1], ["/bin/bash"])
elif verb == "exec":
    enter(arguments[1], arguments[2:])
elif verb == "cp":
    name, _, path = arguments[0].partition(":/")
    shutil.copytree(state / name / path, arguments[1], dirs_exist_ok=True)
elif verb == "rm":
    shutil.rmtree(state / arguments[-1])
