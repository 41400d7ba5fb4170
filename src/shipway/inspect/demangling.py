"""Demangle C++ and Rust symbols, so that they read as their authors wrote them."""

import re

_RUST_ESCAPES = {"$LT$": "<", "$GT$": ">", "$RF$": "&", "$LP$": "(", "$RP$": ")", "$C$": ",", "$u20$": " ", "..": "::"}
_MAX_SYMBOL_LENGTH = 4096


def readable(symbol: str) -> str:
    """Return a symbol demangled, or as it is if it is not a mangled name."""
    if not symbol.startswith(("_Z", "__Z", "_R", "?")) or len(symbol) > _MAX_SYMBOL_LENGTH:
        return symbol
    # GCC adds a suffix to the parts and copies that it makes of a function.
    mangled = re.sub(r"(\.(cold|isra|part|constprop|lto_priv|llvm|localalias)(\.\w+)?)+$", "", symbol)
    try:
        from pycxxfilt import demangle

        name = demangle(mangled) or symbol
    except (ImportError, ValueError):
        return symbol
    if rust := re.fullmatch(r"(.*)::h[0-9a-f]{16}", name):
        name = re.sub(r"\$\w+\$|\.\.", lambda found: _RUST_ESCAPES.get(found[0], found[0]), rust[1])
    return name


def function_name(symbol: str) -> str:
    """Return only a function's qualified name, without its template arguments, parameters and result."""
    name = readable(symbol)
    if name == symbol:
        return name
    name = re.sub(r"\(anonymous namespace\)::|`anonymous namespace'::|\[abi:\w+\]", "", name)
    name = re.sub(r"operator(\(\)|[<>=-]+| ?new| ?delete)", "operator", name)
    while (shorter := re.sub(r"(?<=\w)<[^<>]*>|\([^()]*\)( const)?", "", name)) != name:
        name = shorter
    words = [word for word in name.split() if word not in ("&", "&&", "const")]
    return name if "<" in name or not words else words[-1].lstrip("*&")
