import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, product

from shipway.inspect.facts import Binary, GpuTarget
from shipway.inspect.loaders import base_name
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.accelerators.accelerator import Accelerator
from shipway.rules.rule import Context, Finding, Package, Rule
from shipway.rules.targets import runtime_id_of

FIXES = {
    "no device code": "check that the variant's settings switch the GPU code on, and that the build found the toolkit",
    "architecture": "build for it: set CMAKE_CUDA_ARCHITECTURES or pass -gencode, and let nothing in the project "
    "override that",
    "another CUDA": 'build with the toolkit that the variant\'s "cuda" and its requirements name, or correct those',
    "same paths": "tell users to install only one of the two, or give the variants separate import names",
}
_TEGRA = (53, 62, 72, 87)


def check(context: Context) -> Iterator[Finding]:
    """Yield findings for GPU packages that lack device code, use the wrong toolkit version, or overwrite each other."""
    for package in (build for whole in context.packages for build in whole.builds):
        only_gathers_parts = package.settings and package.settings.nuget.split and not package.artifact.binaries
        if package.artifact.kind == "nuget" and only_gathers_parts:
            continue
        if package.settings and (accelerator := ACCELERATORS.get(package.settings.accelerator)):
            for place, binaries in _by_platform(package).items():
                for finding in _check_platform(context, package, accelerator, binaries):
                    platform = package.platform(binaries[0]) if place else finding.platform
                    yield replace(finding, path=finding.path or place, platform=platform)
            if stated := package.settings.toolkit_version:
                promise = f"the variant's {accelerator.title} {stated}"
                yield from _contradicted(package, accelerator, [(promise, int(stated.partition(".")[0]))])
    for package, known in product(context.packages, ACCELERATORS.values()):
        yield from _contradicted(package, known, _required_runtimes(package, known))
    yield from _same_paths(context)


def _contradicted(package: Package, accelerator: Accelerator, promises: Iterable[tuple[str, int]]) -> Iterator[Finding]:
    """Yield an error if the binaries are built for another major version of the GPU toolkit than is promised.

    The promise comes from the variant's settings, or from the wheel's requirement on the GPU runtime.
    """
    for promise, promised in promises:
        own = (binary for binary in package.artifact.binaries if not accelerator.owns(binary.name))
        built = [(binary, majors) for binary in own if (majors := toolkit_majors(binary, accelerator))]
        # Some packages have one library for each version of the toolkit, and choose at run time.
        if built and not any(promised in majors for _, majors in built):
            binary, majors = built[0]
            message = f"This is built for {accelerator.title} {max(majors)}, which contradicts {promise}."
            yield package.finding("error", binary, message, FIXES["another CUDA"], symbol="runtime")


def _required_runtimes(package: Package, accelerator: Accelerator) -> Iterator[tuple[str, int]]:
    """Yield a description and the major version of the GPU runtime that a wheel requires, if it requires just one.

    A requirement under an extra, or one of several major versions, is only a choice and promises nothing.
    """
    requires = package.artifact.metadata.requires if package.artifact.metadata else ()
    matches = (re.match(accelerator.required_runtime, text, re.IGNORECASE) for text in requires if "extra" not in text)
    found = {int(match[match.lastindex or 0]): match.string for match in matches if match}
    if len(found) == 1:
        yield from ((f"its requirement {text.partition(';')[0].strip()}", major) for major, text in found.items())


def toolkit_majors(binary: Binary, accelerator: Accelerator) -> set[int]:
    """Return the major versions of the GPU toolkit that a binary links or, failing that, was compiled with."""
    matches = (re.fullmatch(accelerator.linked_runtime, base_name(need.name), re.I) for need in binary.linkage.needs)
    linked = {int(match[match.lastindex or 0]) for match in matches if match}
    # If no runtime is linked, it is static or unused, and the compiler's version decides which driver is needed.
    return linked or set(binary.device.toolkits if binary.device else ())


def _by_platform(package: Package) -> dict[str | None, list[Binary]]:
    """Group a package's binaries by platform, since each platform needs device code of its own.

    A NuGet package has a group for each runtimes/ID/native folder. A wheel has one group, whose key is None.
    """
    binaries = package.artifact.binaries
    if package.artifact.kind != "nuget":
        return {None: list(binaries)}
    places: dict[str | None, list[Binary]] = defaultdict(list)
    for binary in binaries:
        if (runtime_id := runtime_id_of(binary.path)) and not binary.managed:
            places[f"runtimes/{runtime_id}/native"].append(binary)
    shared = [binary for binary in binaries if binary.device and not runtime_id_of(binary.path)]
    return {place: own + shared for place, own in places.items()} or {None: list(binaries)}


def _check_platform(
    context: Context, package: Package, accelerator: Accelerator, binaries: list[Binary]
) -> Iterator[Finding]:
    """Yield findings if one platform's binaries lack device code, or lack it for a declared GPU architecture.

    An accelerator whose device code shipway cannot read is judged by the libraries that are linked.
    """
    holders = [binary for binary in binaries if binary.device and binary.device.accelerator == accelerator.name]
    if accelerator.compiler is None:
        names = {base_name(need.name) for binary in binaries for need in binary.linkage.needs}
        linked = sorted(filter(accelerator.owns, names | {binary.name for binary in binaries}))
        if accelerator.leaves_no_trace:
            message = f"shipway cannot inspect device code for {accelerator.name}, so only the host code was checked."
            yield package.finding("note", None, message, 'test it with a smoke test that has "gpu: true"')
        elif linked or holders:
            message = f"{accelerator.title} device code was not inspected. This is judged by the libraries linked."
            yield package.finding(
                "note", None, message, "nothing needs to change", f"It links {', '.join(linked) or 'none'}."
            )
        else:
            message = f"This variant links no {accelerator.title} library. Its device code was not inspected."
            yield package.finding("error", None, message, FIXES["no device code"], f"The variant is {package.variant}.")
    elif not holders:
        message = f"This {accelerator.title} variant has no device code."
        yield package.finding("error", None, message, FIXES["no device code"], f"The variant is {package.variant}.")
    elif context.release and package.variant:
        for architecture in context.release.architectures(
            package.variant, package.platform(holders[0]) or package.platform(binaries[0])
        ):
            yield from _check_architecture(package, accelerator, holders, architecture)


def _check_architecture(
    package: Package, accelerator: Accelerator, holders: list[Binary], architecture: str
) -> Iterator[Finding]:
    """Yield an error if no device code runs on a declared GPU architecture, or warnings if only some of it does.

    `holders` are the binaries that hold device code.
    """
    number, form = int(re.split(r"\D", architecture)[0]), architecture.partition("-")[2]

    def covers(targets: tuple[GpuTarget, ...]) -> bool:
        """Return whether any of these targets runs on the declared architecture, as PTX if that is asked for."""
        return any(runs_on(target, number) and (target.ptx or form != "virtual") for target in targets)

    devices = [(binary, binary.device) for binary in holders if binary.device]
    # Bundled runtime libraries have kernels for everything, and would hide a gap in the project's own.
    own = [pair for pair in devices if not accelerator.owns(pair[0].name)] or devices
    wanted = f"PTX that runs on sm_{number}" if form == "virtual" else f"device code that runs on sm_{number}"
    if not any(covers(device.targets) for _, device in own):
        present = ", ".join(sorted({str(target) for _, device in own for target in device.targets}))
        message = f"The pipeline declares {architecture}, but there is no {wanted}."
        yield package.finding(
            "error", own[0][0], message, FIXES["architecture"], f"It has {present}.", symbol=architecture
        )
        return
    for binary, device in own:
        # Projects do keep kernels for single architectures, and choose at run time.
        if binary.kind != "device" and not all(map(covers, device.units)):
            message = f"Some CUDA modules in this binary have no {wanted}."
            yield package.finding("warning", binary, message, FIXES["architecture"], symbol=architecture)


def runs_on(target: GpuTarget, gpu: int) -> bool:
    """Return whether a cubin or PTX for `target` runs on a GPU of compute capability `gpu`, such as 86."""
    if target.suffix == "a" or (not target.ptx and (gpu in _TEGRA or target.number in _TEGRA)):
        return target.number == gpu
    return target.number <= gpu and (target.number // 10 == gpu // 10 or (target.ptx and not target.suffix))


def _same_paths(context: Context) -> Iterator[Finding]:
    """Yield a warning for each pair of variants whose wheels have different names but install the same files."""
    wheels = [package for package in context.packages if package.artifact.kind == "wheel" and package.variant]
    # A wheel with a label has a plain namesake, which stands for it.
    wheels = [package for package in wheels if not (package.settings and package.settings.label)]
    firsts: dict[tuple[str | None, str | None], Package] = {}
    for package in wheels:
        firsts.setdefault((package.variant, package.platform()), package)
    reported = set()
    for ((variant, platform), package), ((other_variant, other_platform), other) in combinations(firsts.items(), 2):
        pair = frozenset((variant, other_variant))
        # An installer replaces one build of a distribution by another.
        same_name = package.artifact.file.name.partition("-")[0] == other.artifact.file.name.partition("-")[0]
        if platform != other_platform or same_name or pair in reported:
            continue
        if shared := sorted(set(package.artifact.members) & set(other.artifact.members)):
            reported.add(pair)
            message = f"The variants {variant} and {other_variant} install the same paths, and overwrite each other."
            detail = f"{len(shared)} files, such as {shared[0]}."
            yield other.finding("warning", shared[0], message, FIXES["same paths"], detail)


RULE = Rule(
    "a GPU variant has no device code, none for a declared architecture, or another CUDA than is promised",
    """A build that does not find the toolkit often falls back to the CPU without a word. A cubin runs on its own major
    version at the same or a later minor, and PTX on the same or any later architecture. A target such as 90a runs on
    that architecture alone, 100f on later minors of its family, and Tegra needs its own cubin or PTX. ROCm, Metal and
    DirectML are judged by the libraries linked. In a merged wheel, each variant answers for the files that it added.
    Two variants that install the same paths give a warning. All that needs a pipeline.
    The major version of CUDA is also held against a wheel's own requirement of NVIDIA's runtime.""",
    FIXES,
    check,
)
