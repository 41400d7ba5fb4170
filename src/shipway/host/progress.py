"""How long work tells the user what it is doing."""

from collections.abc import Callable
from typing import Protocol

Say = Callable[[str], None]


class Progress(Protocol):
    def __call__(self, task: str, text: str, finished: bool = False) -> None: ...
