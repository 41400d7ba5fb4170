import re
from collections.abc import Iterator

from shipway.inspect.facts import Binary
from shipway.rules.rule import FOR_NUGET, Context, Finding, Package, Rule
from shipway.rules.system_libraries import is_visual_cpp_runtime

FIXES = {
    "signature": "run `codesign --force --sign - FILE` after the last edit by install_name_tool, strip or lipo. "
    "A current delocate does so",
    "signature" + FOR_NUGET: "run `codesign --force --sign - FILE` after the last edit to the library",
    "executable stack": "link with -Wl,-z,noexecstack, and give each assembly file a .note.GNU-stack section. "
    "For a prebuilt library, run `patchelf --clear-execstack`",
    "pages": "link with -Wl,-z,max-page-size=65536, and repair with a current patchelf",
    "Android's pages": "build with NDK r28 or later, or link with -Wl,-z,max-page-size=16384",
    "msvcp140": "bundle the msvcp140.dll of the Visual Studio that built the package: put its redist folder first on "
    "delvewheel's --add-path. Or link the runtime statically",
    "msvcp140" + FOR_NUGET: "pack the msvcp140.dll from the redist folder of the Visual Studio that built the package, "
    "or link the runtime statically",
    "std::mutex": "define _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR, or let delvewheel bundle the runtime under a new name",
    "std::mutex" + FOR_NUGET: "define _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR, or link the runtime statically (/MT)",
}
_ANDROID_PAGE = 1 << 14


def check(context: Context) -> Iterator[Finding]:
    for package, binary in context.binaries():
        if binary.loadable:
            for case, message in _refusals(package, binary):
                yield package.finding("error", binary, message, package.advice(FIXES, case), symbol=case)
            yield from _risks(package, binary)


def _is_for_android(package: Package, binary: Binary) -> bool:
    target = package.target(binary)
    return target.os == "android" if target else binary.layout.is_for_android


def _risks(package: Package, binary: Binary) -> Iterator[Finding]:
    """Yield warnings for an Android binary that is not aligned to 16 KiB pages, and for an outdated msvcp140.dll."""
    layout = binary.layout
    has_small_pages = layout.alignment is not None and layout.alignment < _ANDROID_PAGE
    if has_small_pages and binary.arch in ("aarch64", "x86_64") and _is_for_android(package, binary):
        message = "Its segments are not aligned to the 16 KiB pages of newer Android devices, which cannot load it."
        yield package.finding("warning", binary, message, FIXES["Android's pages"], symbol="Android's pages")
    imports = () if is_visual_cpp_runtime(binary.name) else binary.linkage.wanted
    for wanted in (wanted for wanted in imports if (wanted.library or "").lower() == "msvcp140.dll"):
        # From toolset 14.40 on, std::mutex is left for the runtime to initialize, which an older one does not do.
        if (
            "_Mtx_lock" in wanted.names
            and "_Mtx_init_in_situ" not in wanted.names
            and (layout.toolset or ()) >= (14, 40)
        ):
            message = "This crashes in std::mutex if an msvcp140.dll older than 14.40 is installed or already loaded."
            yield package.finding(
                "warning", binary, message, package.advice(FIXES, "std::mutex"), symbol="std::mutex", merges=True
            )
    if re.fullmatch(r"msvcp140(-\w+)?\.dll", binary.name, re.IGNORECASE) and layout.toolset:
        # Linkers other than Microsoft's report version 14.0 or less, which says nothing about the runtime.
        users = [(user.layout.toolset or (0, 0), user.name) for user in package.loader.dependents(binary)]
        newest, user = max((pair for pair in users if pair[0][0] == layout.toolset[0]), default=((0, 0), ""))
        if newest > layout.toolset:
            message = "The bundled msvcp140.dll is older than the toolset that built its users, so they may crash."
            detail = (
                f"It is {layout.toolset[0]}.{layout.toolset[1]}, and {user} was built with {newest[0]}.{newest[1]}."
            )
            yield package.finding(
                "warning", binary, message, package.advice(FIXES, "msvcp140"), detail, symbol="msvcp140"
            )


def _refusals(package: Package, binary: Binary) -> Iterator[tuple[str, str]]:
    """Yield a key of FIXES and a message for each reason that the system's loader would refuse a binary.

    The reasons are an absent or broken macOS signature, an executable stack, and segments unfit for 64 KiB pages.
    """
    layout = binary.layout
    target = package.target(binary)
    if binary.os == "macos" and layout.signature == "absent":
        yield "signature", "This arm64 code has no signature, so macOS refuses to load it."
    elif binary.os == "macos" and layout.signature == "broken":
        yield "signature", "This arm64 code was changed after it was signed, so macOS kills the process that loads it."
    if binary.format != "elf" or (target and target.os != "linux") or _is_for_android(package, binary):
        return
    if layout.executable_stack and not (target and target.musl) and _is_opened_at_run_time(package, binary):
        yield "executable stack", "This library asks for an executable stack, which glibc 2.41 and later refuse."
    if binary.arch == "aarch64" and not layout.fits_large_pages:
        yield "pages", "Its segments cannot be mapped with the 64 KiB pages that some aarch64 systems have."


def _is_opened_at_run_time(package: Package, binary: Binary) -> bool:
    """Return whether a library is likely to be loaded with dlopen, and not only as a program of the package starts.

    The difference matters because a starting program still gets the executable stack that its libraries ask for.
    """
    if binary.kind != "library" or not (binary.linkage.needs or binary.linkage.exports.as_set()):
        return False
    users = package.loader.dependents(binary)
    return bool(binary.linkage.modules) or not users or any(user.kind == "library" for user in users)


RULE = Rule(
    "the system's loader refuses the file",
    """Each of these loads on the build machine, or is never loaded there. macOS on arm64 needs a signature, if only an
    ad hoc one, whose hashes match every page. From glibc 2.41 on, dlopen refuses a library that asks for an executable
    stack, as an x86 library does by saying nothing. Red Hat's aarch64 kernels and NVIDIA's Grace machines have 64 KiB
    pages, so each segment's offset and address have to agree modulo that. Three risks are warnings: a 64-bit library
    for Android that is not aligned to 16 KiB pages, a bundled msvcp140.dll that is older than the toolset of the code
    that links it, and a std::mutex from toolset 14.40 or later, which crashes with any earlier copy of that
    runtime.""",
    FIXES,
    check,
)
