"""A real container engine for the tests: conda-forge's Podman, with two images that are shaped like manylinux.

Nothing is pulled from a registry. The images are made from Debian's, conda-forge's and PyPI's packages, and are kept
with Podman in the tests' cache. `python tests/container_engine.py` sets all of it up, and prints the variables that
select it.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from platformdirs import user_cache_path

from shipway.files import sha256
from shipway.host import cache, conda_forge, tools
from shipway.host.processes import Log

IMAGES = {"x86_64": "localhost/manylinux-like-x86_64", "i686": "localhost/manylinux-like-i686"}
_DEBIAN = {"x86_64": ("amd64", "g++,make,cmake,ninja-build"), "i686": ("i386", "gcc,libc6-dev")}
_IN_EVERY_IMAGE = "base-files,bash,dash,coreutils,debianutils,grep,sed,tar,util-linux,python3-dev,python3-venv"
_CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"
# crun does not start on hybrid cgroups, Podman's default limits are above those of some machines, and the tests'
# servers listen on this machine's loopback.
_SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
netns = "host"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
helper_binaries_dir = ["{home}/bin", "{home}/lib/podman", "{home}/libexec/podman"]
"""
# A test that names a public image by mistake fails without a request.
_NO_REGISTRIES = "".join(f'[[registry]]\nprefix = "{name}"\nblocked = true\n' for name in ("*.io", "*.com", "*.org"))
_PODMAN = """#!/bin/sh
unset CONTAINER_HOST
export PATH="{home}/bin:$PATH" PODMAN_IGNORE_CGROUPSV1_WARNING=1
export CONTAINERS_CONF="{folder}/containers.conf" CONTAINERS_REGISTRIES_CONF="{folder}/registries.conf"
exec "{home}/bin/podman" --root "{folder}/storage" --runroot "/run/shipway-tests-{name}" "$@"
"""


def why_unavailable():
    """Return what this machine lacks for the engine, or None."""
    if sys.platform != "linux" or os.uname().machine != "x86_64" or os.geteuid():
        return "root on x86-64 Linux, for the container engine,"
    return None if tools.which("mmdebstrap") and tools.which("micromamba") else "mmdebstrap or micromamba"


def variables():
    """Set the engine up, once, and return the variables with which shipway finds it and its images."""
    name = sha256(Path(__file__))[:8]
    folder = cache.prepared(f"engine-{name}", Log(), lambda folder: _set_up(folder, name))
    images = {f"CIBW_MANYLINUX_{arch.upper()}_IMAGE": image for arch, image in IMAGES.items()}
    return images | {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def _run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr, **options)


def _set_up(folder, name):
    podman = folder / "bin" / "podman"
    podman.parent.mkdir(parents=True)
    (folder / "registries.conf").write_text(_NO_REGISTRIES)
    (folder / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        filled = {arch: pool.submit(_fill, Path(scratch, arch), arch) for arch in IMAGES}
        home = conda_forge.from_conda_forge(["podman"], Log())
        podman.write_text(_PODMAN.format(home=home, folder=folder, name=name))
        podman.chmod(0o755)
        (folder / "containers.conf").write_text(_SETTINGS.format(home=home))
        for arch, image in IMAGES.items():
            filled[arch].result()
            _run("tar", "-C", Path(scratch, arch), "-cf", Path(scratch, "image.tar"), ".")
            settings = {
                "PATH": "/usr/local/bin:/usr/bin:/bin",
                "AUDITWHEEL_PLAT": f"manylinux_2_36_{arch}",
                "SSL_CERT_FILE": f"/{_CERTIFICATES}",
            }
            options = [f"--change=ENV {name}={value}" for name, value in settings.items()]
            options += [f"--arch={'386' if arch == 'i686' else 'amd64'}", f"--signature-policy={folder}/policy.json"]
            _run(podman, "import", "--quiet", *options, Path(scratch, "image.tar"), image)


def _fill(root, arch):
    """Make an image's files: compilers, the Pythons under /opt/python, and the tools that cibuildwheel expects."""
    debian_arch, compilers = _DEBIAN[arch]
    sources = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Created-By: Packages"]
    mirror = next(url for url in subprocess.check_output(sources, text=True).split() if "security" not in url)
    # Unpacking the packages takes a third of the time of installing them, and leaves only a few links to make.
    options = ["--quiet", "--variant=extract", "--skip=check/qemu", f"--include={_IN_EVERY_IMAGE},{compilers}"]
    _run("mmdebstrap", *options, f"--arch={debian_arch}", "bookworm", root, f"deb {mirror} bookworm main")
    for link, target in {"cc": "gcc", "c++": "g++", "which": "which.debianutils"}.items():
        (root / "usr/bin" / link).symlink_to(target)
    for folder in ("usr/local/bin", "root"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(f"/{_CERTIFICATES}", root / _CERTIFICATES)

    def install(prefix, *names):
        site = next((root / prefix).glob("lib/python3.??/site-packages"))
        _run(sys.executable, "-m", "pip", "install", "-qq", "--no-compile", "--target", site, *names)

    def script(path, python, module):
        (root / path).unlink(missing_ok=True)
        (root / path).write_text(f'#!/bin/sh\nexec /{python}/bin/python -m {module} "$@"\n')
        (root / path).chmod(0o755)

    first, second = (f"opt/python/cp{version}-cp{version}" for version in (311, 312))
    _run("chroot", root, "python3", "-m", "venv", "--without-pip", f"/{first}")
    install(first, "pip", "build", "auditwheel")
    install(first, f"--platform=manylinux2014_{arch}", "--only-binary=:all:", "--upgrade", "uv")
    shutil.copy(next((root / first).glob("lib/*/site-packages/bin/uv")), root / "usr/local/bin")
    # auditwheel needs a later patchelf than Debian's. This one is static, and runs in the 32-bit image too.
    shutil.copy(tools.which("patchelf"), root / "usr/local/bin")
    script(f"{first}/bin/pip", first, "pip")
    script("usr/local/bin/auditwheel", first, "auditwheel")
    # cibuildwheel runs its own helpers with this Python.
    (root / "opt/python/cp39-cp39").symlink_to(f"/{first}")
    if arch == "x86_64":
        create = ["micromamba", "create", "--quiet", "--yes", "--always-copy", "--prefix", root / second]
        _run(*create, "--relocate-prefix", f"/{second}", "--channel", "conda-forge", "python=3.12", "python-build")
    # Without bytecode, each container would compile pip and the standard library again.
    _run("chroot", root, "python3", "-m", "compileall", "-q", f"/{first}/lib", "/usr/lib/python3.11")


if __name__ == "__main__":
    os.environ["SHIPWAY_CACHE_DIR"] = str(user_cache_path("shipway-tests"))
    if lacking := why_unavailable():
        sys.exit(f"{lacking} is missing")
    print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables().items()))
