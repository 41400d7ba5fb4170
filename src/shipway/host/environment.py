"""The environment variables that commands inherit from the user, and which of them count for the cache key."""

import os
import re

from shipway.host import tools
from shipway.secrets import is_for_publishing, is_for_signing, is_secret_name

# This is 1 January 2020. Using the commit's time would make every commit rebuild everything.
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
    """Return the user's environment variables as a build, test or signing command gets them.

    Publishing credentials are always left out, and so are the signing secrets unless `signing` is true.
    """
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (_NEVER_INHERITED.fullmatch(name) or is_for_publishing(name) or name in _DESTINATIONS)
        and (signing or not is_for_signing(name))
    }
    return {"SOURCE_DATE_EPOCH": DEFAULT_EPOCH} | kept | {"PATH": tools.search_path()}


def relevant_environment() -> dict[str, str]:
    """Return the inherited environment variables that count for the cache key.

    A build script can read any variable, so all count except secrets and those known not to matter.
    """
    return {k: v for k, v in inherited_environment().items() if not _VOLATILE.fullmatch(k) and not is_secret_name(k)}
