"""Whether a machine has a GPU, and that a wheel's test does not borrow this machine's GPU runtime."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from shipway.errors import BuildError, ToolError
from shipway.host.processes import output_of
from shipway.machines.machine import Machine
from shipway.machines.surroundings import Surroundings
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.toolkits.registry import toolkit_for


def why_no_gpu(accelerator: str | None, machine: Machine) -> str | None:
    """Return why a test that needs this accelerator's GPU cannot run on `machine`, or None if a GPU is there."""
    if not machine.is_this_one:
        present = False
    elif probe := toolkit_for(accelerator).gpu_probe:
        try:
            present = "GPU" in (output_of(probe) or "")
        except ToolError as error:
            return f"it needs a GPU, and {error}"
    else:
        present = accelerator is not None and ACCELERATORS[accelerator].gpu_is_usual
    return None if present else "it needs a GPU, and there is none here"


@contextmanager
def forbid_host_runtime(name: str | None, required: list[str], given: Surroundings) -> Iterator[Surroundings]:
    """Yield a test's surroundings, and then raise BuildError if the test loaded this machine's GPU runtime.

    They hide the toolkit of the accelerator `name`, and trace the loader. Nothing is changed or checked unless the
    wheel's `required` packages install the runtime.
    """
    accelerator = ACCELERATORS.get(name or "")
    libraries = (f"lib{library}.so" for library in (accelerator.libraries if accelerator else ()))
    if not (accelerator and any(accelerator.runtime_from_wheels(library, required) for library in libraries)):
        yield given
        return
    # glibc's loader logs the path of each library that it loads into this folder.
    traces = Path(mkdtemp(dir=given.folder))
    tracing = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(traces / "loaded")}
    yield replace(given, inherited=toolkit_for(name).hidden_from(given.inherited) | tracing)
    for trace in sorted(traces.iterdir()):
        for path in map(Path, re.findall(r"calling init: (.*)", trace.read_text(errors="replace"))):
            if accelerator.runtime_from_wheels(path.name, required) and not path.resolve().is_relative_to(given.folder):
                raise BuildError(
                    f"it loaded {path} from this machine, which users lack. Depend on the wheel that has it"
                )
