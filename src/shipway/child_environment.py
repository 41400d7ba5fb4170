"""The one function that decides which of the user's environment variables a child process sees."""

import os
import re
import sysconfig
from collections.abc import Collection, Mapping
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path

from shipway import secrets

# This is 1 January 2020. Using the commit's time would make every commit rebuild everything.
DEFAULT_EPOCH = "1577836800"
_SCRIPTS = sysconfig.get_path("scripts")
# These would lead a child into shipway's own Python environment, or into the user's git repository.
_NEVER_INHERITED = re.compile(r"PYTHON(PATH|HOME)|VIRTUAL_ENV|GIT_(DIR|INDEX_FILE|WORK_TREE)")
_FOR_PUBLISHING = re.compile(
    r"(NIGHTLY_)?(TWINE_\w+|NUGET_(API_KEY|PASSWORD))|(UV_PUBLISH|ACTIONS_ID_TOKEN)_\w+|(GH|GITHUB)_TOKEN"
    r"|SHIPWAY_(GITHUB_TOKEN|INDEX_URL|NUGET_SOURCE|\w+_(USERNAME|PASSWORD))"
)
# These are the variables that any user's machine has, and those that an emulator or a GPU needs.
_ON_ANY_MACHINE = re.compile(
    r"PATH(EXT)?|LANG|LC_\w+|TZ|USER(NAME)?|LOGNAME|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PROGRAM(DATA|FILES.*)"
    r"|PROCESSOR_\w+|NUMBER_OF_PROCESSORS|OS|WINE\w+|QEMU_LD_PREFIX|\w+_VISIBLE_DEVICES",
    re.IGNORECASE,
)
# These differ from shell to shell or run to run. A published package is built anew, so none of them makes it stale.
_VOLATILE = re.compile(
    r"_|(OLD)?PWD|SHLVL|(COLOR)?TERM|TERM_(PROGRAM\w*|SESSION_ID)|COLUMNS|LINES|(NO|FORCE)_COLOR|DISPLAY|WINDOWID"
    r"|PS\d|PROMPT(_COMMAND)?|LS_COLORS|HIST(FILE|SIZE|FILESIZE|CONTROL)|TMUX(_PANE)?|WT_(SESSION|PROFILE_ID)"
    r"|SSH_(AGENT_PID|CLIENT|CONNECTION|TTY)|DBUS_SESSION_BUS_ADDRESS|NOX_CURRENT_SESSION"
    r"|(XDG|VSCODE|ITERM|GNOME_TERMINAL|KITTY|PYTEST|SHIPWAY|ACTIONS)_\w+|RUNNER_(NAME|TEMP|TRACKING_ID)"
    r"|AGENT_(ID|JOB\w+|MACHINENAME|NAME|TEMPDIRECTORY)|BUILD_BUILD(ID|URI)|SYSTEM_JOB\w+"
    r"|GITHUB_(?!REF|SHA)\w+|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|HOSTNAME|TMPDIR|TE?MP|PYTHONUNBUFFERED"
)


class Role(Enum):
    """What a child process is to shipway, which decides what it sees."""

    TOOL = "tool"
    """A program that shipway runs for itself, such as git or conda. It also gets the proxy's password."""
    BUILD = "build"
    """A build, a step or a smoke test."""
    SIGNER = "signer"
    """A signing command. It gets every credential but those for publishing."""
    STRANGER = "stranger"
    """A package in a trial. It gets only the variables that any machine has."""


def child_environment(role: Role = Role.TOOL, passed: Collection[str] = ()) -> dict[str, str]:
    """Return the user's environment variables as a child process in this role gets them.

    A credential is left out, and a password within another variable is cut out, unless the variable's name matches one
    of the patterns in `passed`.
    """
    patterns = [pattern.upper() for pattern in (*passed, *["*_PROXY"] * (role == Role.TOOL))]
    telltale = secrets.telltale_values()
    given = {}
    for name, value in os.environ.items():
        if any(fnmatchcase(name.upper(), pattern) for pattern in patterns):
            given[name] = value
        elif _NEVER_INHERITED.fullmatch(name) or _FOR_PUBLISHING.fullmatch(name):
            continue
        elif role == Role.SIGNER:
            given[name] = value
        elif not (secrets.is_credential(name, value) or value in telltale):
            given[name] = secrets.without_passwords(value)
    if role == Role.STRANGER:
        return {name: value for name, value in given.items() if _ON_ANY_MACHINE.fullmatch(name)}
    return given if role == Role.TOOL else {"SOURCE_DATE_EPOCH": DEFAULT_EPOCH} | given | {"PATH": search_path()}


def withheld_from(environment: Mapping[str, str]) -> list[str]:
    """Return the names of the user's credentials that a child's environment lacks, or has without their passwords."""
    telltale = secrets.telltale_values()
    return sorted(
        name
        for name, value in os.environ.items()
        if environment.get(name) != value
        and (secrets.is_credential(name, value) or value in telltale or secrets.without_passwords(value) != value)
    )


def for_cache_keys() -> dict[str, str]:
    """Return those of a build's inherited variables that count for a cache key.

    A build script can read any variable, so all count except those that differ from shell to shell.
    """
    return {name: value for name, value in child_environment(Role.BUILD).items() if not _VOLATILE.fullmatch(name)}


def private_folders(folder: Path) -> dict[str, str]:
    """Create a home and a temporary folder in `folder`, and return the variables that point a program at them."""
    home = folder / "home"
    temporary = folder / "temporary"
    for made in (home, temporary):
        made.mkdir(exist_ok=True)
    homes = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
    return dict.fromkeys(homes, str(home)) | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))


def for_a_strangers_build(folder: Path) -> dict[str, str]:
    """Return the environment in which somebody else's sdist is built, with its home folder in `folder`."""
    # Rust's tools are found through the user's home, which the build does not get.
    rust = {"CARGO_HOME": str(Path.home() / ".cargo"), "RUSTUP_HOME": str(Path.home() / ".rustup")}
    given = {name: value for name, value in child_environment(Role.BUILD).items() if not name.startswith("UV_")}
    return rust | given | private_folders(folder)


def search_path(environment: Mapping[str, str] = os.environ) -> str:
    """Return PATH followed by the scripts folder of shipway's own environment.

    Tools from PyPI are installed there, and that environment need not be active.
    """
    return os.pathsep.join([environment.get("PATH", os.defpath), _SCRIPTS])
