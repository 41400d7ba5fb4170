"""Read a command's arguments without typer, whose start takes longer than all of a small `check` or `plan`."""

import argparse
from typing import Any, NoReturn


class PlainParser(argparse.ArgumentParser):
    """An argument parser that neither prints nor exits, so that typer can take over after a mistake."""

    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        """Raise ArgumentError, where argparse would print its usage and exit."""
        raise argparse.ArgumentError(None, message)

    def options_in(self, arguments: list[str]) -> dict[str, Any] | None:
        """Return the options by name, or None for a request for help or any mistake, which typer then answers."""
        try:
            return vars(self.parse_args(arguments))
        except argparse.ArgumentError:
            return None
