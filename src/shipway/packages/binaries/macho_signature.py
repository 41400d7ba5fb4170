"""Renew a Mach-O file's ad hoc signature after a change. arm64 macOS loads nothing without a valid one."""

from shipway.errors import BuildError
from shipway.inspect.blob import Blob
from shipway.inspect.formats.macho_signature import code_directories


def sign_again(data: bytearray, start: int, signature: int, name: str) -> None:
    """Recompute the ad hoc code signature of a Mach-O slice in `data`, in place.

    An ad hoc signature is only a hash of each page, so it needs no key. Any other signature raises BuildError. `start`
    and `signature` are the offsets of the slice and of its signature, and `name` is for the error message.
    """
    whole = Blob.of(bytes(data))
    for directory in code_directories(whole.part(signature, whole.size - signature)):
        if not directory.ad_hoc:
            raise BuildError(
                f"{name} is signed, so its search paths cannot be changed. Link it with @rpath and @loader_path"
            )
        hashes = directory.hashes_of(whole.part(start, directory.limit))
        at = signature + directory.hashes_at
        data[at : at + len(hashes)] = hashes
