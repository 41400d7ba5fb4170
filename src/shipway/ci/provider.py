"""What shipway has to know about a CI service."""

from typing import Any, Protocol


class Provider(Protocol):
    """Its workflow is templates/NAME.yml, and its hosted runners are in pipeline/runners.py."""

    runner_has_many_labels: bool
    """If not, only the first of a cell's labels counts."""
    job_has_many_pythons: bool
    """If not, a job can set up one beside shipway's own, and none that is free-threaded."""
    trusted_publishing: bool
    is_github: bool
    """Whether it has actions, environments, releases, and a token that can push a branch."""

    def workflow_file(self, pipeline_name: str) -> str:
        """Where the service looks, relative to the repository."""

    def literal(self, text: str) -> str:
        """The text in a form that the service does not evaluate. Raises UsageError if there is none."""

    def with_secrets(self, text: str) -> str:
        """Return `literal` text in which each {secret:NAME} is that secret. A fork's pull request must get none."""

    def outputs(self, matrices: dict[str, list[dict[str, Any]]], texts: dict[str, str]) -> str:
        """What the plan job prints, in the form in which the service takes a job's outputs."""

    def set_variable(self, name: str, value: str) -> None:
        """For the steps of this job that follow."""

    def add_summary(self, markdown: str) -> bool:
        """Returns False if this is not a job of the service."""
