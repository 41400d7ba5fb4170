"""What shipway has to know about a CI service."""

from typing import Any, Protocol


class Provider(Protocol):
    """A CI service. Its workflow is templates/NAME.yml, and its hosted runners are in pipeline/runners.py."""

    is_github: bool
    """Whether it has actions, environments, releases, trusted publishing, and runners that have several labels.

    Elsewhere only the first of a cell's labels counts, and a job can set up only one Python beside shipway's own, and
    none that is free-threaded.
    """

    def workflow_file(self, pipeline_name: str) -> str:
        """Return the path at which the service looks for the workflow, relative to the repository."""

    def literal(self, text: str) -> str:
        """Return the text in a form that the service does not evaluate. Raise UsageError if there is no such form."""

    def with_secrets(self, text: str) -> str:
        """Return the text as `literal` does, but with each {secret:NAME} replaced by a reference to that secret.

        A fork's pull request must get no secret.
        """

    def outputs(self, matrices: dict[str, list[dict[str, Any]]], texts: dict[str, str]) -> str:
        """Return what the plan job prints to pass job matrices and texts to later jobs, in the service's own syntax."""

    def set_variable(self, name: str, value: str) -> None:
        """Set an environment variable for the later steps of the running job."""

    def add_summary(self, markdown: str) -> bool:
        """Add Markdown to the running job's summary, and return False if this is not a job of the service."""
