"""Find where a project's GitHub workflows run cibuildwheel, and with which variables."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import yaml

_RUNS_IT = re.compile(r"^(?!.*(\binstall\b|--print-build)).*\bcibuildwheel\b(?!\.toml)", re.MULTILINE)
_MOST_JOBS = 256


class WorkflowRun(NamedTuple):
    """One run of cibuildwheel. An expression that is more than a value of the matrix stays as it was written."""

    runner: str
    variables: dict[str, str]
    config_file: str


NO_RUN = WorkflowRun("", {}, "")


def runs_in_workflows(repository: Path) -> Iterator[WorkflowRun]:
    """Yield each run, with those of the workflows that publish first. What GitHub could not read is passed over."""
    texts = [file.read_bytes() for file in sorted(repository.glob(".github/workflows/*.y*ml"))]
    for text in sorted(texts, key=lambda text: not re.search(rb"pypi|twine", text)):
        with suppress(yaml.YAMLError, AttributeError, LookupError, TypeError):
            workflow = yaml.load(text, yaml.BaseLoader)
            for job in workflow["jobs"].values():
                for step in job.get("steps", ()):
                    if "cibuildwheel" in step.get("uses", "") or _RUNS_IT.search(step.get("run", "")):
                        yield from _runs(workflow, job, step)


def _runs(workflow: Any, job: Any, step: Any) -> Iterator[WorkflowRun]:
    """Yield a run for each job of the matrix, with the step's own variables and the CIBW_ ones that it inherits."""
    inherited = workflow.get("env", {}) | job.get("env", {})
    variables = {k: v for k, v in inherited.items() if k.startswith("CIBW_")} | step.get("env", {})
    options = dict(re.findall(r"--([\w-]+)[= ]['\"]?(\$\{\{.*?\}\}|[^\s'\"]+)", step.get("run", ""))) | step.get(
        "with", {}
    )
    if "only" in options:
        variables |= {"CIBW_BUILD": options["only"], "CIBW_ARCHS": "all"}
    for values in _combinations(job.get("strategy", {}).get("matrix", {})):
        filled = {name: _filled(text, values).strip() for name, text in variables.items()}
        yield WorkflowRun(_filled(str(job.get("runs-on")), values), filled, options.get("config-file", ""))


def _combinations(matrix: Any) -> list[dict[str, Any] | None]:
    """Return the values of each job of a matrix, or only None if an expression computes them."""
    if isinstance(matrix, str) or any(isinstance(values, str) for values in matrix.values()):
        return [None]
    axes = {name: values for name, values in matrix.items() if name not in ("include", "exclude")}
    every = (dict(zip(axes, values, strict=True)) for values in islice(product(*axes.values()), _MOST_JOBS) if values)
    jobs = [job for job in every if not any(entry.items() <= job.items() for entry in matrix.get("exclude", ()))]
    further = []
    for entry in matrix.get("include", ()):
        fitting = [job for job in jobs if all(job[name] == entry.get(name, job[name]) for name in axes)]
        for job in fitting:
            job.update(entry)
        further += [] if fitting else [entry]
    return [*jobs, *further] or [None]


def _filled(text: str, values: dict[str, Any] | None) -> str:
    def value_of(found: re.Match[str]) -> str:
        value: Any = values
        for key in re.findall(r"[\w-]+", found[1]):
            value = value[int(key)] if isinstance(value, list) else value and value.get(key, "")
        return str(value)

    return text if values is None else re.sub(r"\$\{\{\s*matrix([\w.\[\]-]+)\s*\}\}", value_of, text)
