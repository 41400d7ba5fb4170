"""A wheel that takes its GPU runtime from other wheels must not pass a test on this machine's toolkit."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from shipway.errors import BuildError
from shipway.pipeline.accelerators.accelerator import Accelerator
from shipway.toolkits import toolkit_for


@contextmanager
def watched(
    accelerator: Accelerator | None, requirements: Iterable[str], environment: Mapping[str, str], installation: Path
) -> Iterator[Mapping[str, str]]:
    """Yield the test's environment, and raise BuildError if it loaded the runtime from outside `installation`."""
    always = [text for text in requirements if "extra" not in text.partition(";")[2]]
    if not (
        accelerator and any(accelerator.runtime_from_wheels(f"lib{name}.so", always) for name in accelerator.libraries)
    ):
        yield environment
        return
    # glibc's loader writes into this folder what it loads from where.
    traces = Path(mkdtemp(dir=installation))
    tracing = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(traces / "loaded")}
    yield toolkit_for(accelerator.name).hidden_from(environment) | tracing
    for trace in sorted(traces.iterdir()):
        for path in map(Path, re.findall(r"calling init: (.*)", trace.read_text(errors="replace"))):
            if accelerator.runtime_from_wheels(path.name, always) and not path.resolve().is_relative_to(installation):
                raise BuildError(
                    f"it loaded {path} from this machine, which users lack. Depend on the wheel that has it"
                )
