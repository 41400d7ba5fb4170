"""Azure Pipelines."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from shipway.ci.provider import Provider
from shipway.errors import UsageError
from shipway.pipeline.placeholders import SECRET


class Azure(Provider):
    is_github = False

    def workflow_file(self, pipeline_name: str) -> str:
        return "azure-pipelines.yml"

    def literal(self, text: str) -> str:
        """Return the text as it is, or raise UsageError if Azure would evaluate it, since Azure cannot quote it."""
        if any(sign in text for sign in ("$(", "$[", "${{", "##vso")):
            raise UsageError(
                f'Azure Pipelines would evaluate "{text}", and has no way to quote it. Leave out the "$" or "##"'
            )
        return text

    def with_secrets(self, text: str) -> str:
        # The template puts such a value under a condition that a fork's pull request does not meet.
        return SECRET.sub(r"$(\1)", self.literal(text))

    def outputs(self, matrices: dict[str, list[dict[str, Any]]], texts: dict[str, str]) -> str:
        values = {name: json.dumps(self._legs(jobs)) for name, jobs in matrices.items()} | texts
        return "\n".join(
            f"##vso[task.setvariable variable={name};isOutput=true]{text}" for name, text in values.items()
        )

    def _legs(self, jobs: list[dict[str, Any]]) -> dict[str, dict[str, str]]:
        return {
            re.sub(r"[-.]", "_", f"j{number}_{job['name']}")[:100]: {
                **{key: job[key] for key in ("name", "cells", "cuda", "rustTarget")},
                **pool_of(self.literal(job["runner"][0])),
                # Azure turns each of these into an environment variable, and PYTHON means something to builds.
                "testPython": job["pythons"].rpartition("\n")[0],
                "ownSteps": job["steps"],
                **{key: str(job[key]).lower() for key in ("compiles", "emulated")},
            }
            for number, job in enumerate(jobs)
        }

    def set_variable(self, name: str, value: str) -> None:
        print(f"##vso[task.setvariable variable={name}]{value}")

    def add_summary(self, markdown: str) -> bool:
        if not (folder := os.environ.get("AGENT_TEMPDIRECTORY")):
            return False
        file = Path(folder, "shipway.md")
        file.write_text(markdown, encoding="utf-8")
        print(f"##vso[task.uploadsummary]{file}", file=sys.stderr)
        return True


def pool_of(label: str) -> dict[str, str]:
    """Return the agent pool and the image for a runner label, which names a hosted image or else a pool."""
    hosted = re.fullmatch(r"(ubuntu|windows|macos)-(latest|\d.*)", label, re.IGNORECASE)
    return {"agentPool": "Azure Pipelines", "image": label} if hosted else {"agentPool": label, "image": ""}
