"""A wheel that depends on NVIDIA's runtime wheels must not pass on this machine's toolkit."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from shipway.inspect.facts import Metadata
from shipway.packages.wheel.nvidia_wheels import DRIVER, REQUIREMENT
from shipway.pipeline.accelerators import ACCELERATORS


def brings_its_own(metadata: Metadata) -> bool:
    return any(REQUIREMENT.match(text) and "extra" not in text.partition(";")[2] for text in metadata.requires)


def watching(environment: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Without the toolkit's variables and folders. glibc's loader writes into `folder` what it loads from where."""
    kept = {name: value for name, value in environment.items() if not re.fullmatch(r"CUDA_(PATH\w*|HOME|ROOT)", name)}
    for name in kept.keys() & {"PATH", "LD_LIBRARY_PATH"}:
        places = (place for place in kept[name].split(os.pathsep) if not any(Path(place).glob("*cudart*")))
        kept[name] = os.pathsep.join(places)
    return kept | {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(folder / "loaded")}


def from_elsewhere(folder: Path, installation: Path) -> str | None:
    for trace in sorted(folder.glob("loaded.*")):
        for path in map(Path, re.findall(r"calling init: (.*)", trace.read_text(errors="replace"))):
            is_runtime = ACCELERATORS["cuda"].owns(path.name) and not DRIVER.match(path.name)
            if is_runtime and not path.resolve().is_relative_to(installation):
                return f"it loaded {path} from this machine, which users lack. Depend on the wheel that has it"
    return None
