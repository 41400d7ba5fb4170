"""What a command gets from the user's environment, and what of that can change a build."""

import os
import re

from shipway.host import tools
from shipway.secrets import is_for_publishing, is_for_signing, is_secret_name

# The first of January 2020. A commit's time would make each commit a rebuild.
DEFAULT_EPOCH = "1577836800"
_NEVER_INHERITED = re.compile(r"PYTHON(PATH|HOME)|VIRTUAL_ENV|GIT_(DIR|INDEX_FILE|WORK_TREE)")
_DESTINATIONS = ("SHIPWAY_INDEX_URL", "SHIPWAY_NUGET_SOURCE")
# These differ from shell to shell or run to run, and no build depends on them.
_VOLATILE = re.compile(
    r"_|(OLD)?PWD|SHLVL|(COLOR)?TERM|TERM_(PROGRAM\w*|SESSION_ID)|COLUMNS|LINES|(NO|FORCE)_COLOR|DISPLAY|WINDOWID"
    r"|PS\d|PROMPT(_COMMAND)?|LS_COLORS|HIST(FILE|SIZE|FILESIZE|CONTROL)|TMUX(_PANE)?|WT_(SESSION|PROFILE_ID)"
    r"|SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY)|DBUS_SESSION_BUS_ADDRESS|NOX_CURRENT_SESSION"
    r"|(XDG|VSCODE|ITERM|GNOME_TERMINAL|KITTY|PYTEST|SHIPWAY|ACTIONS)_\w+|RUNNER_(NAME|TEMP|TRACKING_ID)"
    r"|AGENT_(ID|JOB\w+|MACHINENAME|NAME|TEMPDIRECTORY)|BUILD_BUILD(ID|URI)|SYSTEM_JOB\w+"
    r"|GITHUB_(?!REF|SHA)\w+|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|HOSTNAME|TMPDIR|TE?MP|PYTHONUNBUFFERED"
)


def inherited_environment(signing: bool = False) -> dict[str, str]:
    """What a command gets from the user's environment. The credentials for publishing are never among it."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (_NEVER_INHERITED.fullmatch(name) or is_for_publishing(name) or name in _DESTINATIONS)
        and (signing or not is_for_signing(name))
    }
    return {"SOURCE_DATE_EPOCH": DEFAULT_EPOCH} | kept | {"PATH": tools.search_path()}


def relevant_environment() -> dict[str, str]:
    """A build script can read any variable, so all count for the cache but those known not to."""
    return {k: v for k, v in inherited_environment().items() if not _VOLATILE.fullmatch(k) and not is_secret_name(k)}
