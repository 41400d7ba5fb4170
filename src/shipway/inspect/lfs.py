"""Recognise the small pointer that Git LFS leaves in place of each file that it has not fetched."""

import re

LARGEST_POINTER = 1024
_POINTER = re.compile(rb"version \S+/spec/v\d+\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\nsize \d+\s*")


def is_pointer(content: bytes) -> bool:
    return _POINTER.fullmatch(content) is not None
