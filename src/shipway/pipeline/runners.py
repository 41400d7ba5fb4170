"""What hosted runners and CUDA toolkits have, and which go together.

Sources, read in December 2026:
- labels, processors, Visual Studio, MSVC toolsets and conda: the readmes of actions/runner-images, of August 2026
- the oldest Python: versions-manifest.json of actions/python-versions
- host compilers: each toolkit's crt/host_config.h, and the constraints of conda-forge's cuda-nvcc-impl
- GPU architectures: each toolkit's `nvcc --list-gpu-code`
- images: cibuildwheel's FAQ

The Pythons that cibuildwheel builds for are asked of the installed cibuildwheel.
"""

from dataclasses import dataclass, replace

Version = tuple[int, int]


@dataclass(frozen=True)
class Runner:
    labels: tuple[str, ...]
    os: str
    arch: str
    oldest_python: Version = (3, 8)
    """The oldest that the service can set up on it."""
    visual_studio: int | None = None
    toolsets: tuple[Version, ...] = ()
    """Its MSVC toolsets, the default first."""
    conda: bool = False
    containers: bool = False


@dataclass(frozen=True)
class Toolkit:
    version: Version
    newest_gcc: int
    newest_msvc: Version
    oldest_gpu: int
    gpus: tuple[int, ...] = ()
    """The architectures after 90 that it compiles for."""
    family_targets: bool = False
    """Whether it knows targets such as 100f."""
    image: bool = False
    """Whether a manylinux image with it is published. Any other comes from conda-forge."""

    @property
    def name(self) -> str:
        return f"{self.version[0]}.{self.version[1]}"


_VS_2019, _VS_2022, _VS_2026 = (14, 29), (14, 44), (14, 50)
# The first of each system and processor is the default.
RUNNERS = {
    "github": (
        Runner(("ubuntu-24.04", "ubuntu-latest"), "linux", "x86_64", conda=True, containers=True),
        Runner(("ubuntu-22.04",), "linux", "x86_64", conda=True, containers=True),
        Runner(("ubuntu-26.04",), "linux", "x86_64", (3, 10), containers=True),
        Runner(("ubuntu-slim",), "linux", "x86_64"),
        Runner(("ubuntu-24.04-arm", "ubuntu-22.04-arm"), "linux", "aarch64", containers=True),
        Runner(("ubuntu-26.04-arm",), "linux", "aarch64", (3, 10), containers=True),
        Runner(
            ("windows-2025", "windows-latest", "windows-2025-vs2026"),
            "windows",
            "x86_64",
            visual_studio=2026,
            toolsets=(_VS_2026, _VS_2022, _VS_2019),
            conda=True,
        ),
        Runner(("windows-2022",), "windows", "x86_64", visual_studio=2022, toolsets=(_VS_2022, _VS_2019), conda=True),
        Runner(("windows-11-arm",), "windows", "aarch64", (3, 11), 2022, (_VS_2022, _VS_2019)),
        Runner(("windows-11-vs2026-arm",), "windows", "aarch64", (3, 11), 2026, (_VS_2026,)),
        Runner(("macos-15", "macos-14", "macos-26", "macos-latest"), "macos", "aarch64"),
        Runner(("macos-14-xlarge", "macos-15-xlarge", "macos-26-xlarge"), "macos", "aarch64"),
        Runner(("macos-15-intel", "macos-26-intel"), "macos", "x86_64"),
        Runner(("macos-14-large", "macos-15-large", "macos-26-large", "macos-latest-large"), "macos", "x86_64"),
    ),
    # Azure's hosted pool has the same images, on x86-64 only.
    "azure": (
        Runner(("ubuntu-24.04", "ubuntu-22.04", "ubuntu-latest"), "linux", "x86_64", conda=True, containers=True),
        Runner(
            ("windows-2025", "windows-latest"),
            "windows",
            "x86_64",
            visual_studio=2026,
            toolsets=(_VS_2026, _VS_2022, _VS_2019),
            conda=True,
        ),
        Runner(("windows-2022",), "windows", "x86_64", visual_studio=2022, toolsets=(_VS_2022, _VS_2019), conda=True),
        Runner(("macOS-15", "macOS-14"), "macos", "x86_64"),
    ),
}
RETIRED_LABELS = (
    *("ubuntu-18.04", "ubuntu-20.04", "windows-2016", "windows-2019"),
    *("macos-11", "macos-12", "macos-13", "macos-13-large", "macos-13-xlarge"),
)

_BLACKWELL = (100, 103, 110, 120, 121)
TOOLKITS = (
    *(Toolkit((12, minor), 12, (14, 39), 50) for minor in range(4)),
    *(Toolkit((12, minor), 13, (14, 49), 50) for minor in (4, 5, 6)),
    Toolkit((12, 8), 14, (14, 49), 50, (100, 101, 120)),
    Toolkit((12, 9), 14, (14, 49), 50, (100, 101, 103, 120, 121), family_targets=True, image=True),
    Toolkit((13, 0), 15, (14, 49), 75, _BLACKWELL, family_targets=True),
    Toolkit((13, 1), 15, (14, 49), 75, _BLACKWELL, family_targets=True, image=True),
    *(Toolkit((13, minor), 15, (14, 59), 75, _BLACKWELL, family_targets=True) for minor in (2, 3)),
)
DEFAULT_CUDA = "13.1"
_LAST_GPU_OF_EVERY_TOOLKIT = 90


def find_runner(provider: str, label: str) -> Runner | None:
    """None for a label that is not a hosted image's."""
    return next((runner for runner in RUNNERS[provider] if label.lower() in map(str.lower, runner.labels)), None)


def default_runner(provider: str, os: str, arch: str, toolkit: Toolkit | None = None) -> Runner:
    """Of the right processor if there is one, and with a default toolset that the toolkit accepts if there is one."""

    def drawbacks(runner: Runner) -> tuple[bool, bool, Version]:
        too_new = bool(toolkit and runner.toolsets and runner.toolsets[0] > toolkit.newest_msvc)
        return runner.arch != arch, too_new, runner.toolsets[0] if too_new else (0, 0)

    return min((runner for runner in RUNNERS[provider] if runner.os == os), key=drawbacks)


def cuda_release(text: str) -> Version:
    major, minor = text.split(".")[:2]
    return int(major), int(minor)


def find_toolkit(text: str) -> Toolkit | None:
    """A later minor version of the newest series is taken to be like the last one that is known."""
    version, last = cuda_release(text), TOOLKITS[-1]
    if version[0] == last.version[0] and version > last.version:
        return replace(last, version=version, image=False)
    return next((toolkit for toolkit in TOOLKITS if toolkit.version == version), None)


def compiles_for(toolkit: Toolkit, architecture: str) -> bool:
    """`architecture` is as a pipeline writes it. Only what is sure to be refused gives False."""
    target = architecture.partition("-")[0]
    number = int(target.rstrip("af"))
    if target.endswith("f") and not toolkit.family_targets:
        return False
    if number <= _LAST_GPU_OF_EVERY_TOOLKIT:
        return number >= toolkit.oldest_gpu
    return number in toolkit.gpus or toolkit.version >= TOOLKITS[-1].version
