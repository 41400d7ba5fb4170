"""Commands as a pipeline writes them: how they split into words, and a block of lines into several commands."""

import re
import shlex
from dataclasses import replace

from shipway.pipeline.document import Node

# Quoted text can hold line breaks. Any other break ends a command, unless the next line is indented or is an option.
_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\n]|\n(?=[ \t-]))+""")
_COMMENT_OR_CONTINUATION = re.compile(r"""("[^"]*"|'[^']*')|^[ \t]*#.*|[ \t]\\\n""", re.MULTILINE)
_SHELL_OPERATORS = ("&&", "||", "|", ";", ">", "<", ">>")


def lines_of(text: str) -> list[str]:
    """Return each command of a block, such as YAML's `run: |` gives."""
    plain = _COMMENT_OR_CONTINUATION.sub(lambda found: found[1] or " ", text) if "\n" in text else text
    return [line for line in _COMMAND.findall(plain) if line.strip()]


def words_of(text: str) -> list[str]:
    """Split at spaces and quotes. No shell is involved, so backslashes stay."""
    lexer = shlex.shlex(" ".join(lines_of(text)), posix=True, punctuation_chars=False)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    words = list(lexer)
    if operator := next((word for word in words if word in _SHELL_OPERATORS), None):
        raise ValueError(f'commands run without a shell, so "{operator}" has no meaning. Use one entry per command')
    return words


def split_blocks(root: Node) -> None:
    """Give each command of a step or a smoke test an entry of its own, which keeps the place of the block."""
    variants = root.find("variants")
    owners = variants.value.values() if variants is not root and isinstance(variants.value, dict) else ()
    for owner, key in ((root, "smoke"), (root, "before"), *((variant, "before") for variant in owners)):
        if isinstance(owner.value, dict) and (section := owner.value.get(key)) and section.value is not None:
            entries = section.value if isinstance(section.value, list) else [section]
            if len(split := [one for entry in entries for one in _one_for_each_command(entry)]) > len(entries):
                owner.value[key] = replace(section, value=split)


def _one_for_each_command(entry: Node) -> list[Node]:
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
    """Leave out those of a test's values under `with` that only its other commands use."""
    if (values := settings.get("with")) is None or not isinstance(values.value, dict):
        return {}
    block = str(settings["run"].value)
    own = {name: node for name, node in values.value.items() if f"{{{name}}}" in line or f"{{{name}}}" not in block}
    return {"with": replace(values, value=own)}
