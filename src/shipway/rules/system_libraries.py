"""The libraries that a user's machine can be relied on to have."""

import re

# What the manylinux policies allow, the loaders, and musl.
_LINUX = r"""ld(64|-linux|-musl)?[\w.-]* libc libc\.musl-\w+ libm libmvec libdl librt libpthread libutil libnsl libanl
libresolv libgcc_s libstdc\+\+ libatomic libz libexpat libX11 libXext libXrender libICE libSM libGL
libglib-2\.0 libgobject-2\.0 libgthread-2\.0"""
_ANDROID = "liblog libandroid libEGL libGLESv[23] libOpenSLES libjnigraphics libvulkan libpython3[.\\d]*"
# Python brings the last row with it.
_WINDOWS = r"""
api-ms-.* ext-ms-.* aclui activeds advapi32 authz avicap32 avifil32 avrt bcrypt bcryptprimitives bluetoothapis cabinet
cfgmgr32 combase comctl32 comdlg32 coremessaging credui crypt32 cryptbase cryptnet cryptui d2d1 d3d\d+(_1)?
d3dcompiler_47 dbgeng dbghelp dcomp ddraw dhcpcsvc dinput8 dnsapi dsound dwmapi dwrite dxcore dxgi dxva2 esent evr
fltlib fwpuclnt gdi32 gdiplus glu32 hid httpapi icu(in|uc)? imagehlp imm32 iphlpapi kernel32 kernelbase ksuser ktmw32
loadperf lz32 mapi32 mf mfplat mfreadwrite mmdevapi mpr msacm32 mscms mscoree msdmo msi msimg32 msvcp_win msvcrt
msvfw32 mswsock ncrypt netapi32 normaliz ntdll ntdsapi odbc32 odbccp32 ole32 oleacc oleaut32 oledlg opengl32 pdh
powrprof propsys psapi query rasapi32 rpcrt4 rstrtmgr secur32 setupapi sfc shcore shell32 shfolder shlwapi sspicli
synchronization tdh ucrtbase uiautomationcore urlmon user32 userenv usp10 uxtheme version webservices wer wevtapi
windowscodecs winhttp wininet winmm winscard winspool wintrust winusb wlanapi wldap32 ws2_32 wsock32 wtsapi32
xinput[\d_]+ xmllite
python3\d*t? vcruntime140(_1)?"""
_PATTERNS = {
    "elf": re.compile(rf"({'|'.join(_LINUX.split())})\.so(\.\d+)*|({'|'.join(_ANDROID.split())})\.so"),
    "pe": re.compile(rf"({'|'.join(_WINDOWS.split())})(\.dll|\.drv)?", re.IGNORECASE),
    "macho": re.compile(r"/(usr/lib|System)/.*"),
}
_VISUAL_CPP = re.compile(
    r"(msvc[pr]\d+|vcruntime140|concrt140|vcomp140|vccorlib140|mfc140u?)(_\w+)?\.dll", re.IGNORECASE
)


def is_system_library(format: str, library: str) -> bool:
    return _PATTERNS[format].fullmatch(library) is not None


def is_visual_cpp_runtime(library: str) -> bool:
    """Most Windows machines have Microsoft's redistributable, but Windows and Python do not promise it."""
    return _VISUAL_CPP.fullmatch(library) is not None


def is_bundled_by_repair(path: str, name: str) -> bool:
    """Repair tools copy other people's libraries into a folder of their own, or add a hash to their names."""
    return re.search(r"\.(libs|dylibs)/", path) is not None or re.search(r"-[0-9a-f]{8,32}\.", name) is not None
