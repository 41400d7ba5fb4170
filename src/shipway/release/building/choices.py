"""What would build each cell of a plan on this machine."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from shipway.builders.selection import Choice, choose_builder
from shipway.host.containers import running_engine
from shipway.host.interpreters import python_for
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan


def choose_all(pipeline: Pipeline, plan: Plan) -> dict[str, Choice]:
    """Return, by cell id, the builder that each cell would get on this machine, or why it cannot be built here."""
    # The search for an absent Python starts every other Python, and Docker answers slowly, so these run in parallel.
    with ThreadPoolExecutor() as pool:
        if any(cell.compiles and cell.target.os == "linux" for cell in plan.cells):
            pool.submit(running_engine)
        for python, abi in {(cell.python, cell.abi) for cell in plan.cells if cell.python}:
            pool.submit(python_for, python, abi)
    choices: dict[str, Choice] = {}
    by_demands: dict[str, Choice] = {}
    for cell in plan.cells:
        if blocked := [needed for needed in cell.needs if choices[needed].builder is None]:
            choices[cell.id] = Choice(None, f"it is made from {', '.join(blocked)}")
            continue
        # A large matrix repeats the same demands under many names.
        demands = repr(replace(cell, id="", name="", variant=pipeline.release.folder_of(cell.variant)))
        if demands not in by_demands:
            by_demands[demands] = choose_builder(cell, pipeline.of_variant(cell.variant), None)
        choices[cell.id] = by_demands[demands]
    return choices
