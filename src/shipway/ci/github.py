"""GitHub Actions."""

import json
import os
from pathlib import Path
from typing import Any

from shipway.ci.provider import Provider


class GitHub(Provider):
    runner_has_many_labels = True
    job_has_many_pythons = True
    trusted_publishing = True
    is_github = True

    def workflow_file(self, pipeline_name: str) -> str:
        return f".github/workflows/{pipeline_name}.yml"

    def literal(self, text: str) -> str:
        # An expression whose value is its own opening keeps GitHub from evaluating the rest.
        return text.replace("${{", "${{ '${{' }}")

    def outputs(self, matrices: dict[str, list[dict[str, Any]]], texts: dict[str, str]) -> str:
        values = {name: json.dumps({"include": jobs}) for name, jobs in matrices.items()} | texts
        return "\n".join(f"{name}={text}" for name, text in values.items())

    def set_variable(self, name: str, value: str) -> None:
        if not _append("GITHUB_ENV", f"{name}={value}\n"):
            print(f"{name}={value}")

    def add_summary(self, markdown: str) -> bool:
        return _append("GITHUB_STEP_SUMMARY", markdown)


def _append(variable: str, text: str) -> bool:
    if not (file := os.environ.get(variable)):
        return False
    with Path(file).open("a", encoding="utf-8") as stream:
        stream.write(text)
    return True


PROVIDER = GitHub()
