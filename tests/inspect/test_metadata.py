"""A wheel's metadata is read as installers read it."""

import random
from email.parser import HeaderParser

import pytest

from shipway.inspect.metadata import _fields

PIECES = ["Name", "name", "Tag", "From ", ":", ": ", " ", "\t", "\n", "\n", "\r\n", "\r", "\x0c", "\x85", "é", "\nA: b"]


@pytest.mark.quick
def test_fields_agree_with_the_email_parser():
    chance = random.Random(0)
    for _ in range(5000):
        text = chance.choice(["", "Name: a"]) + "".join(chance.choices(PIECES, k=chance.randrange(14)))
        expected = {}
        for name, value in HeaderParser().parsestr(text).items():
            expected[name.lower()] = (*expected.get(name.lower(), ()), " ".join(value.split()))
        assert _fields(text.encode()) == expected, repr(text)
