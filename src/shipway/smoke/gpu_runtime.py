"""A wheel that takes its GPU runtime from other wheels must not pass a test on this machine's toolkit."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from shipway.errors import BuildError
from shipway.pipeline.accelerators.accelerator import Accelerator
from shipway.toolkits.registry import toolkit_for


@contextmanager
def forbid_host_runtime(
    accelerator: Accelerator | None, requirements: Iterable[str], environment: Mapping[str, str], installation: Path
) -> Iterator[Mapping[str, str]]:
    """Yield an environment for a test, and then raise BuildError if the test loaded this machine's GPU runtime.

    The environment hides the toolkit and traces the loader. The runtime has to come from within `installation`. Nothing
    is changed or checked unless the wheel's `requirements` install the runtime.
    """
    always = [text for text in requirements if "extra" not in text.partition(";")[2]]
    if not (
        accelerator and any(accelerator.runtime_from_wheels(f"lib{name}.so", always) for name in accelerator.libraries)
    ):
        yield environment
        return
    # glibc's loader logs the path of each library that it loads into this folder.
    traces = Path(mkdtemp(dir=installation))
    tracing = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(traces / "loaded")}
    yield toolkit_for(accelerator.name).hidden_from(environment) | tracing
    for trace in sorted(traces.iterdir()):
        for path in map(Path, re.findall(r"calling init: (.*)", trace.read_text(errors="replace"))):
            if accelerator.runtime_from_wheels(path.name, always) and not path.resolve().is_relative_to(installation):
                raise BuildError(
                    f"it loaded {path} from this machine, which users lack. Depend on the wheel that has it"
                )
