"""Declare a command's options, and read them with argparse."""

import argparse
import re
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from typing import Any, NamedTuple, NoReturn

from shipway.errors import UsageError, unknown_word

Run = Callable[[argparse.Namespace], int | None]
"""The body of a command. It returns the exit status, or None for 0. Its docstring is the command's help."""
# argparse takes a value that starts with a dash for an option, and drops a "--". No argument can hold this prefix.
_LITERAL = "\0"


class Option(NamedTuple):
    """An option or a positional argument: its spellings, and the further arguments of `add_argument`."""

    names: list[str]
    settings: dict[str, Any]


def option(
    spelling: str, help: str, type: Callable[[str], Any] = str, choices: Collection[str] = (), **settings: Any
) -> Option:
    """Declare an option that takes a value, as in "--output -o DIR", or a positional argument, as in "folder DIR".

    The last word of `spelling` stands for the value in the help. Any `choices` are matched in either case.
    """
    *names, metavar = spelling.split()
    convert = one_of(metavar.lower(), choices) if choices else type
    help += f" Choose from: {', '.join(choices)}." if choices else ""
    help += f" The default is {settings['default']}." if settings.get("default") else ""
    settings |= {"type": lambda word: convert(word.removeprefix(_LITERAL)), "choices": choices or None}
    return Option(names, settings | {"help": help.replace("%", "%%"), "metavar": metavar})


def repeated(spelling: str, help: str, type: Callable[[str], Any] = str, **settings: Any) -> Option:
    """Declare an option that can be given several times, and whose values make a list."""
    return option(spelling, f"{help} You can repeat this option.", type, action="append", default=[], **settings)


def flag(spelling: str, help: str, **settings: Any) -> Option:
    """Declare an option that takes no value, as in "--verbose -v"."""
    return Option(spelling.split(), settings | {"help": help.replace("%", "%%"), "action": "store_true"})


def switch(name: str, help: str, default: bool) -> Option:
    """Declare a pair of options, such as --cache and --no-cache."""
    help += f" The default is {name if default else name.replace('--', '--no-')}."
    return Option(
        [name], {"help": help.replace("%", "%%"), "action": argparse.BooleanOptionalAction, "default": default}
    )


def one_of(what: str, choices: Collection[str]) -> Callable[[str], str]:
    """Return a converter that accepts these words in either case. `what` names them in errors."""

    def convert(word: str) -> str:
        if chosen := next((choice for choice in choices if choice == word.strip().lower()), None):
            return chosen
        raise argparse.ArgumentTypeError(unknown_word(what, word, choices))

    return convert


def at_least(least: int, number: type[int] | type[float]) -> Callable[[str], float]:
    def convert(word: str) -> float:
        try:
            if number(word) >= least:
                return number(word)
        except ValueError:
            pass
        kind = "whole number" if number is int else "number"
        raise argparse.ArgumentTypeError(f'"{word}" is not a {kind} of at least {least}')

    return convert


class Command(NamedTuple):
    run: Run
    options: tuple[Option, ...]


def command(*options: Option) -> Callable[[Run], Command]:
    return lambda run: Command(run, options)


class CommandParser(argparse.ArgumentParser):
    """The parser of one command. A mistake raises UsageError."""

    def __init__(self, name: str, command: Command) -> None:
        super().__init__(f"shipway {name}", add_help=False, formatter_class=argparse.RawDescriptionHelpFormatter)
        self._paragraphs = re.split(r"\n\s*\n", command.run.__doc__ or "")
        self.declared = [self.add_argument(*names, **settings) for names, settings in command.options]
        self.declared.append(self.add_argument("--help", "-h", action="help", help="Show this help and exit."))

    def read(self, words: Iterable[str]) -> argparse.Namespace:
        """Return the values of all options. An option can stand anywhere before "--", and is never abbreviated."""
        takes_a_value = {name: action.nargs != 0 for action in self.declared for name in action.option_strings}
        flags = "".join(name[1] for name, takes in takes_a_value.items() if len(name) == 2 and not takes)
        named: list[str] = []
        positional: list[str] = []
        for word in (rest := iter(words)):
            if word == "--":
                positional += rest
            elif word == "-" or not word.startswith("-"):
                positional.append(word)
            elif (name := word.partition("=")[0] if word.startswith("--") else word[:2]) not in takes_a_value:
                self.error(unknown_word("option", name, takes_a_value))
            else:
                # Short options can be joined, as in -vj 4.
                values = islice(rest, 1) if takes_a_value.get(f"-{word[1:].lstrip(flags)}") else ()
                named += [word, *(_LITERAL + value for value in values)]
        return self.parse_args([*(_LITERAL + word for word in positional), *named])

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.replace(_LITERAL, '')}\nFor help, run: {self.prog} --help")

    def format_help(self) -> str:
        """Return the help: a usage line with only what is required, the command's docstring, and the options."""
        from shutil import get_terminal_size
        from textwrap import fill

        shapes = {"?": "[{}]", "*": "[-- {}...]", "+": "{}..."}
        needed = [
            " ".join([*action.option_strings[:1], shapes.get(str(action.nargs), "{}").format(action.metavar)])
            for action in self.declared
            if action.required or not action.option_strings
        ]
        self.usage = " ".join([self.prog, "[OPTIONS]", *needed])
        width = max(get_terminal_size().columns - 2, 40)
        paragraphs = (fill(" ".join(text.split()), width, break_on_hyphens=False) for text in self._paragraphs)
        self.description = "\n\n".join(paragraphs)
        return super().format_help()
