"""The format of wheel variants (PEP 825 and 850), as uv reads it. It is a draft, so it is kept in this file."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from packaging.tags import Tag
from packaging.utils import BuildTag, NormalizedName, parse_wheel_filename
from packaging.version import Version

Properties = dict[str, dict[str, list[str]]]
"""The values of each feature, by its namespace."""

LABEL = r"(?!null$)[0-9a-z_.]{1,16}"
MEMBER = "variant.json"
INDEX_FILE_SUFFIX = "-variants.json"
UV_OPTION = "--preview-features wheel-variants"
UV_TARGET_OPTION = "--variants-target"
_SCHEMA = "https://variants-schema.wheelnext.dev/peps/850/v0.2.0.json"
# A wheel for a GPU is preferred to one for a processor. Without "plugin-api", uv silently ignores the GPU.
_PROVIDERS = {
    "nvidia": {
        "requires": ["nvidia-variant-provider"],
        "plugin-api": "nvidia_variant_provider.plugin:NvidiaVariantPlugin",
    },
    "x86_64": {"requires": ["x86-64-variant-provider"]},
}


def split_label(file_name: str) -> tuple[str, str | None]:
    """Return a wheel's file name without its label, and the label or None. Only a build tag starts with a digit."""
    found = re.fullmatch(r"((?:[^-]+-){2}(?:\d[^-]*-)?[^\d-][^-]*-[^-]+-[^-]+)-([0-9a-z_.]+)\.whl", file_name)
    return (f"{found[1]}.whl", found[2]) if found else (file_name, None)


def label_of(file_name: str) -> str | None:
    return split_label(file_name)[1]


def parse_wheel_name(file_name: str) -> tuple[NormalizedName, Version, BuildTag, frozenset[Tag]]:
    return parse_wheel_filename(split_label(file_name)[0])


class MachineNeeds(NamedTuple):
    """What a variant wheel says that it needs of a machine, in shipway's own terms."""

    level: str | None = None
    """The oldest processor, such as x86-64-v3."""
    cuda: str | None = None
    """The oldest CUDA version that the driver may have."""
    architectures: tuple[str, ...] = ()
    """The GPUs that it has code for, as a pipeline writes them."""


def document_for(label: str, needs: MachineNeeds) -> bytes:
    """Return a wheel's variant.json. NVIDIA's provider has no names for targets such as 90a."""
    named = (re.fullmatch(r"(\d+)[af]?-?(\w*)", architecture) for architecture in needs.architectures)
    gpus = sorted({f"{found[1]}_{found[2] or 'real'}" for found in named if found})
    properties: Properties = (
        {"nvidia": {"cuda_version_lower_bound": [needs.cuda], "sm_arch": gpus}} if needs.cuda else {}
    )
    properties |= {"x86_64": {"level": [needs.level[-2:]]}} if needs.level else {}
    stated = {"default-priorities": {"namespace": list(_PROVIDERS)}, "providers": _PROVIDERS}
    return json.dumps({"$schema": _SCHEMA, **stated, "variants": {label: properties}}, indent=1).encode()


def needs_in(document: bytes, label: str) -> MachineNeeds:
    """Return what a wheel's variant.json declares. Raise ValueError if installers would refuse it for this label."""
    try:
        ((own, properties),) = json.loads(document)["variants"].items()
        gpu = properties.get("nvidia", {})
        level = min(properties.get("x86_64", {}).get("level", ()), default="v1")
        cuda = min(gpu.get("cuda_version_lower_bound", ()), key=Version, default=None)
        architectures = tuple(name.replace("_", "-") for name in gpu.get("sm_arch", ()))
    except (ValueError, LookupError, AttributeError, TypeError):
        raise ValueError(f"its {MEMBER} is missing or damaged, or does not describe exactly one variant") from None
    if own != label:
        raise ValueError(f'its {MEMBER} describes "{own}", and its name has the label "{label}"')
    return MachineNeeds(f"x86-64-{level}" if level in ("v3", "v4") else None, cuda, architectures)


def index_file_of(wheel: str) -> str:
    """Return the name of the file on an index that describes all variants of this wheel's version."""
    name, version, *_ = parse_wheel_name(wheel)
    return f"{name.replace('-', '_')}-{version}{INDEX_FILE_SUFFIX}"


def merged(documents: Iterable[bytes]) -> bytes:
    """Return an index's file for these documents. Raise ValueError if two disagree on a label or a provider."""
    whole: dict[str, Any] = {}
    namespaces: dict[str, None] = {}
    for document in map(json.loads, documents):
        for part in ("providers", "variants"):
            for name, value in document.get(part, {}).items():
                if whole.setdefault(part, {}).setdefault(name, value) != value:
                    raise ValueError(f'two wheels of one version describe "{name}" differently')
        namespaces |= dict.fromkeys(document["default-priorities"]["namespace"])
        whole = document | whole | {"default-priorities": {"namespace": list(namespaces)}}
    return json.dumps(whole, indent=1).encode()


def target_file(level: str, driver: str | None, gpu: int | None, bounds: Sequence[str]) -> str:
    """Return the TOML for uv's --variants-target, which says what the providers report on such a machine.

    `bounds` are the CUDA versions that the wheels name.
    """
    text = f"[x86_64]\nlevel = {json.dumps([f'v{number}' for number in range(int(level[-1]), 0, -1)])}\n"
    met = sorted((bound for bound in bounds if driver and Version(bound) <= Version(driver)), key=Version, reverse=True)
    if not (met and gpu):
        return text
    gpus = [f"{number}_{form}" for form in ("real", "virtual") for number in range(gpu, gpu // 10 * 10 - 1, -1)]
    return f"{text}[nvidia]\ncuda_version_lower_bound = {json.dumps(met)}\nsm_arch = {json.dumps(gpus)}\n"
