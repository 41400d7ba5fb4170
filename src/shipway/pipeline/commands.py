"""Split a pipeline's commands into words, and a block of lines into several commands."""

import re
import shlex
from dataclasses import replace

from shipway.pipeline.document import Node

# Quoted text can hold line breaks. Any other break ends a command, unless the next line is indented or is an option.
_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\n]|\n(?=[ \t-]))+""")
_COMMENT_OR_CONTINUATION = re.compile(r"""("[^"]*"|'[^']*')|^[ \t]*#.*|[ \t]\\\n""", re.MULTILINE)
_SHELL_OPERATORS = ("&&", "||", "|", ";", ">", "<", ">>")


def lines_of(text: str) -> list[str]:
    """Split a block of text, such as YAML's `run: |` gives, into commands. Drop comments and keep continuations."""
    plain = _COMMENT_OR_CONTINUATION.sub(lambda found: found[1] or " ", text) if "\n" in text else text
    return [line for line in _COMMAND.findall(plain) if line.strip()]


def words_of(text: str) -> list[str]:
    """Split a command into words at spaces, with quotes grouping them.

    No shell is involved, so backslashes stay, and an operator such as && raises ValueError.
    """
    lexer = shlex.shlex(" ".join(lines_of(text)), posix=True, punctuation_chars=False)
    lexer.whitespace_split = True
    lexer.escape = ""
    lexer.commenters = ""
    words = list(lexer)
    if operator := next((word for word in words if word in _SHELL_OPERATORS), None):
        raise ValueError(f'commands run without a shell, so "{operator}" has no meaning. Use one entry per command')
    return words


def split_blocks(root: Node) -> None:
    """Rewrite each step or smoke test that holds several commands as one entry for each command, in place.

    Each new entry keeps the block's position in the file, for error messages.
    """
    variants = root.find("variants")
    owners = variants.value.values() if variants is not root and isinstance(variants.value, dict) else ()
    for owner, key in ((root, "smoke"), (root, "before"), *((variant, "before") for variant in owners)):
        if isinstance(owner.value, dict) and (section := owner.value.get(key)) and section.value is not None:
            entries = section.value if isinstance(section.value, list) else [section]
            if len(split := [one for entry in entries for one in _one_for_each_command(entry)]) > len(entries):
                owner.value[key] = replace(section, value=split)


def _one_for_each_command(entry: Node) -> list[Node]:
    """Return one copy of a step or smoke test for each command in its block."""
    run = entry.find("run")
    if not isinstance(run.value, str) or len(lines := lines_of(run.value)) < 2:
        return [entry]
    if not isinstance(settings := entry.value, dict):
        return [replace(run, value=line) for line in lines]
    return [
        replace(entry, value=settings | {"run": replace(run, value=line)} | _values_for(line, settings))
        for line in lines
    ]


def _values_for(line: str, settings: dict[str, Node]) -> dict[str, Node]:
    """Return a smoke test's `with` setting for one of its commands, less the values that only its others use."""
    if (values := settings.get("with")) is None or not isinstance(values.value, dict):
        return {}
    block = str(settings["run"].value)
    own = {name: node for name, node in values.value.items() if f"{{{name}}}" in line or f"{{{name}}}" not in block}
    return {"with": replace(values, value=own)}
