"""The advice for a NuGet package, where the usual advice names Python's tools."""

_IN_PLACE_OF = {
    "bundle it with auditwheel, delocate or delvewheel": "pack it under runtimes/RID/native",
    "bundle it with delvewheel or beside the library": "pack it under runtimes/RID/native",
    "bundle it with delvewheel": "pack it under runtimes/RID/native",
    "require the wheels that have it, if only under an extra,": "depend on a NuGet package that has it,",
    ": put its redist folder first on delvewheel's --add-path": ", from its redist folder",
    ", or let delvewheel bundle the runtime under a new name": ", or link the runtime statically (/MT)",
    "the default flags of setuptools and autoconf": "autoconf's default flags",
    "A CFLAGS variable replaces Python's own flags, and Meson": "Meson",
    ". A CFLAGS variable replaces Python's own flags, and -DNDEBUG with them": "",
    " setuptools passes CFLAGS to it too.": "",
    " A current delocate does so": "",
    ", beside Python's": "",
    ", or tag the wheel for one processor": ", or pack it under the runtime id of one processor",
}


def for_dotnet(fix: str) -> str:
    for usual, own in _IN_PLACE_OF.items():
        fix = fix.replace(usual, own)
    return fix.rstrip(".")
