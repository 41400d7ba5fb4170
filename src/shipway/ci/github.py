"""GitHub Actions."""

import json
import os
from pathlib import Path
from typing import Any

from shipway.ci.provider import Provider
from shipway.pipeline.placeholders import SECRET

IS_TRUSTED = (
    "(github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository)"
)
"""The expression that is false for a pull request from a fork."""


class GitHub(Provider):
    is_github = True

    def workflow_file(self, pipeline_name: str) -> str:
        return f".github/workflows/{pipeline_name}.yml"

    def literal(self, text: str) -> str:
        """Return the text with each ${{ escaped, so that GitHub does not evaluate it."""
        # An expression whose value is its own opening keeps GitHub from evaluating the rest.
        return text.replace("${{", "${{ '${{' }}")

    def with_secrets(self, text: str) -> str:
        """Return an expression that fills each {secret:NAME} in, and that is empty for a fork's pull request.

        Text without a secret is only escaped.
        """
        names = SECRET.findall(text)
        if not names:
            return self.literal(text)
        pieces = [piece.replace("'", "''").replace("{", "{{").replace("}", "}}") for piece in SECRET.split(text)[::2]]
        template = "".join(f"{piece}{{{number}}}" for number, piece in enumerate(pieces[:-1])) + pieces[-1]
        secrets = ", ".join(f"secrets.{name}" for name in names)
        value = secrets if template == "{0}" else f"format('{template}', {secrets})"
        return f"${{{{ {IS_TRUSTED} && {value} || '' }}}}"

    def outputs(self, matrices: dict[str, list[dict[str, Any]]], texts: dict[str, str]) -> str:
        values = {name: json.dumps({"include": jobs}) for name, jobs in matrices.items()} | texts
        return "\n".join(f"{name}={text}" for name, text in values.items())

    def set_variable(self, name: str, value: str) -> None:
        if not _append("GITHUB_ENV", f"{name}={value}\n"):
            print(f"{name}={value}")

    def add_summary(self, markdown: str) -> bool:
        return _append("GITHUB_STEP_SUMMARY", markdown)


def _append(variable: str, text: str) -> bool:
    """Append text to the file that an environment variable names, and return False if the variable is not set."""
    if not (file := os.environ.get(variable)):
        return False
    with Path(file).open("a", encoding="utf-8") as stream:
        stream.write(text)
    return True
