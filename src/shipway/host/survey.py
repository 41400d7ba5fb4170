"""Ask this machine in the background what a plan will want to know of it. The answers are remembered."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from shipway.host.containers import running_engine
from shipway.host.interpreters import python_for
from shipway.pipeline.cells import Cell


@contextmanager
def surveying(cells: Sequence[Cell]) -> Iterator[None]:
    """Look for the container engine and the Pythons while the block runs. Both searches wait for other programs."""
    with ThreadPoolExecutor() as pool:
        if any(cell.compiles and cell.target.os == "linux" for cell in cells):
            pool.submit(running_engine)
        for python, abi in {(cell.python, cell.abi) for cell in cells if cell.python}:
            pool.submit(python_for, python, abi)
        yield
