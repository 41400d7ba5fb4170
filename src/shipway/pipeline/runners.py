"""What the hosted runners of each CI service have.

Sources, read in December 2026:
- labels, processors and MSVC toolsets: the readmes of actions/runner-images, of August 2026
- the oldest Python: versions-manifest.json of actions/python-versions

The Pythons that cibuildwheel builds for are asked of the installed cibuildwheel.
"""

from typing import NamedTuple

Version = tuple[int, int]


class HostedRunner(NamedTuple):
    labels: tuple[str, ...]
    os: str
    arch: str
    oldest_python: Version = (3, 8)
    """The oldest Python that the CI service can set up on this runner."""
    toolsets: tuple[Version, ...] = ()
    """The runner's MSVC toolsets, with the default first."""
    containers: bool = False


_VS_2019, _VS_2022, _VS_2026 = (14, 29), (14, 44), (14, 50)
_ALL = (_VS_2026, _VS_2022, _VS_2019)
# The first runner of each system and processor is the default.
RUNNERS = {
    "github": (
        HostedRunner(("ubuntu-24.04", "ubuntu-latest"), "linux", "x86_64", containers=True),
        HostedRunner(("ubuntu-22.04",), "linux", "x86_64", containers=True),
        HostedRunner(("ubuntu-26.04",), "linux", "x86_64", (3, 10), containers=True),
        HostedRunner(("ubuntu-slim",), "linux", "x86_64"),
        HostedRunner(("ubuntu-24.04-arm", "ubuntu-22.04-arm"), "linux", "aarch64", containers=True),
        HostedRunner(("ubuntu-26.04-arm",), "linux", "aarch64", (3, 10), containers=True),
        HostedRunner(("windows-2025", "windows-latest", "windows-2025-vs2026"), "windows", "x86_64", toolsets=_ALL),
        HostedRunner(("windows-2022",), "windows", "x86_64", toolsets=(_VS_2022, _VS_2019)),
        HostedRunner(("windows-11-arm",), "windows", "aarch64", (3, 11), (_VS_2022, _VS_2019)),
        HostedRunner(("windows-11-vs2026-arm",), "windows", "aarch64", (3, 11), (_VS_2026,)),
        HostedRunner(("macos-15", "macos-26", "macos-latest"), "macos", "aarch64"),
        HostedRunner(("macos-15-xlarge", "macos-26-xlarge"), "macos", "aarch64"),
        HostedRunner(("macos-15-intel", "macos-26-intel"), "macos", "x86_64"),
        HostedRunner(("macos-15-large", "macos-26-large", "macos-latest-large"), "macos", "x86_64"),
    ),
    # Azure's hosted pool has the same images, on x86-64 only.
    "azure": (
        HostedRunner(("ubuntu-24.04", "ubuntu-22.04", "ubuntu-latest"), "linux", "x86_64", containers=True),
        HostedRunner(("windows-2025", "windows-latest"), "windows", "x86_64", toolsets=_ALL),
        HostedRunner(("windows-2022",), "windows", "x86_64", toolsets=(_VS_2022, _VS_2019)),
        HostedRunner(("macOS-15",), "macos", "x86_64"),
    ),
}
RETIRED_LABELS = (
    *("ubuntu-18.04", "ubuntu-20.04", "windows-2016", "windows-2019"),
    *("macos-11", "macos-12", "macos-13", "macos-13-large", "macos-13-xlarge"),
    *("macos-14", "macos-14-large", "macos-14-xlarge"),
)


def find_runner(provider: str, label: str) -> HostedRunner | None:
    return next((runner for runner in RUNNERS[provider] if label.lower() in map(str.lower, runner.labels)), None)


def default_runner(provider: str, os: str, arch: str, newest_msvc: Version | None = None) -> HostedRunner:
    """Return a CI service's hosted runner for a system, preferring this processor and an MSVC up to `newest_msvc`."""

    def drawbacks(runner: HostedRunner) -> tuple[bool, bool, Version]:
        too_new = bool(newest_msvc and runner.toolsets and runner.toolsets[0] > newest_msvc)
        return runner.arch != arch, too_new, runner.toolsets[0] if too_new else (0, 0)

    return min((runner for runner in RUNNERS[provider] if runner.os == os), key=drawbacks)
