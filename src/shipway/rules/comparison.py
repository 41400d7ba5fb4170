"""Find what changed since the previous release."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from packaging.version import InvalidVersion, Version

from shipway.errors import UsageError
from shipway.inspect.facts import Binary, GpuTarget
from shipway.inspect.loaders import installed_path
from shipway.pipeline import baselines
from shipway.pipeline.kinds import kind_named
from shipway.pipeline.versions import nuget_order
from shipway.rules import python_tags
from shipway.rules.change import Change, Comparison
from shipway.rules.cpu_needs import required_features
from shipway.rules.gpu_coverage import runs_on
from shipway.rules.lost_files import lost_data, lost_modules, type_stubs
from shipway.rules.offers import ANY, Offer, counterpart, offers_of
from shipway.rules.profiles import Profile, losses
from shipway.rules.rule import Package
from shipway.rules.suppliers import required_projects
from shipway.wording import format_size, some

_Groups = dict[tuple[str, str], dict[str, list[Offer]]]
"""Offers, keyed by kind of package and project name, and then by platform."""
_NOTHING = "-"
# A package below this size can double just by gaining a licence text.
_SIZE_THAT_MATTERS = 100_000
_NOTABLE_GROWTH = 1.25
_MUCH_CODE = 200
# PTX can run on these GPU architectures. Tegra's are left out, and the last number stands for future GPUs.
_GPUS = (50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121, 990)


def compare(earlier: Sequence[Package], now: Sequence[Package], partial: bool) -> Comparison:
    """Compare the packages in `now` with the newest release in `earlier`, and return what changed.

    `partial` says that `now` is only a part of its release, so an absent package, platform or Python is not a loss.
    """
    earlier = _newest(earlier, now)
    old, new = _grouped(earlier), _grouped(now)
    if not old.keys() & new.keys() and not partial:
        names = some(sorted(name for _, name in old)) or "nothing but the files that are checked"
        raise UsageError(f"the previous release has no package to compare with these. It has {names}")
    versions = (package.artifact.metadata.version for package in earlier if package.artifact.metadata)
    known = tuple((name, platform) for (_, name), platforms in old.items() for platform in platforms)
    unread = tuple((p.artifact.name, problem.path or "") for p in earlier for problem in p.artifact.problems)
    return Comparison(next(versions, "the previous files"), tuple(_changes(old, new, partial)), known, unread)


def _newest(earlier: Sequence[Package], now: Sequence[Package]) -> list[Package]:
    """Return the packages of each project's newest version in `earlier`, ignoring files that are also in `now`.

    A folder can hold many releases, including the one that is being checked, so older versions come first.
    """
    checked = {package.artifact.file.resolve() for package in now}
    by_project: dict[tuple[str, str], list[Package]] = {}
    for package in earlier:
        if kind_named(package.artifact.kind).holds_code and package.artifact.file.resolve() not in checked:
            by_project.setdefault(_project_key(next(offers_of(package))), []).append(package)
    ours = {_project_key(next(offers_of(package))): _sortable_version(package) for package in now}
    found = []
    for key, packages in by_project.items():
        versions = list(map(_sortable_version, packages))
        newest = max([version for version in versions if key in ours and version < ours[key]] or versions)
        found += [package for package in packages if _sortable_version(package) == newest]
    return found


def _sortable_version(package: Package) -> Any:
    """Return a package's version as a value that sorts in release order. An invalid version counts as 0."""
    text = package.artifact.metadata.version if package.artifact.metadata else "0"
    try:
        return nuget_order(text) if package.artifact.kind == "nuget" else Version(text)
    except InvalidVersion:
        return Version("0")


def _project_key(offer: Offer) -> tuple[str, str]:
    return offer.package.artifact.kind, offer.project()


def _grouped(packages: Iterable[Package]) -> _Groups:
    """Return the offers of the packages that hold code, grouped by project and then by platform."""
    groups: _Groups = {}
    for package in (package for package in packages if kind_named(package.artifact.kind).holds_code):
        for offer in offers_of(package):
            groups.setdefault(_project_key(offer), {}).setdefault(offer.platform, []).append(offer)
    return groups


def _changes(old: _Groups, new: _Groups, partial: bool) -> Iterator[Change]:
    """Yield every change between two releases: projects that were added or lost, and changes within the others."""
    for key in dict.fromkeys([*old, *new]):
        name = key[1]
        if key not in old:
            yield Change(name, "package", _NOTHING, name, is_loss=False)
        elif key in new:
            yield from _project_changes(name, old[key], new[key], partial)
        elif not partial:
            yield Change(name, "package", name, _NOTHING, is_loss=True, artifact=name, items=(name,))


def _project_changes(
    name: str, old: dict[str, list[Offer]], new: dict[str, list[Offer]], partial: bool
) -> Iterator[Change]:
    """Yield the changes in one project: its platforms, and the Pythons and contents on each platform that it kept."""
    for change in _set_changes("platform", old, new) if not partial else ():
        yield replace(change, package=name, artifact=name)
    for_a_platform = [offer for platform, offers in old.items() if platform != ANY for offer in offers]
    compiled = [o for o in for_a_platform if o.binaries] or [o for o in for_a_platform if not o.package.artifact.size]
    if not partial and compiled and new.keys() == {ANY} and not new[ANY][0].binaries:
        change = _lost_compiled_code(compiled[0], new[ANY][0])
        yield replace(change, package=name, artifact=new[ANY][0].package.artifact.name)
    for platform in (platform for platform in new if platform in old):
        found = [] if partial else list(_python_changes(old[platform], new[platform]))
        changes = [(new[platform][0], change) for change in found]
        # A wheel of which only the name was fetched has no size.
        fetched = [offer for offer in old[platform] if offer.package.artifact.size]
        for offer in new[platform]:
            if earlier := counterpart(offer, new[platform], fetched):
                changes += [(offer, change) for change in _offer_changes(earlier, offer)]
        # The wheels of one platform mostly change in the same way, so each change is reported once.
        distinct = {(c.subject, c.is_loss, c.is_grave, c.items): (o, c) for o, c in changes[::-1]}
        for offer, change in reversed(distinct.values()):
            where = name if platform == ANY else f"{name} {platform}"
            package = offer.package
            own_name = offer.target.platform if offer.target else None
            yield replace(
                change, package=where, artifact=package.artifact.name, variant=package.variant, platform=own_name
            )


def _set_changes(subject: str, old: Collection[str], new: Collection[str]) -> Iterator[Change]:
    """Yield one change for the items that only `old` has, and one for those that only `new` has, if there are any."""
    if gone := sorted(set(old) - set(new)):
        yield Change("", subject, some(gone), _NOTHING, is_loss=True, items=tuple(gone))
    if added := sorted(set(new) - set(old)):
        yield Change("", subject, _NOTHING, some(added), is_loss=False, items=tuple(added))


def _named_loss(subject: str, name: str, title: str, evidence: str, is_grave: bool = True) -> Change:
    message = f"This has lost {title} since the previous release."
    return Change(
        "", subject, name, _NOTHING, True, items=(name,), message=message, evidence=evidence, is_grave=is_grave
    )


def _lost_compiled_code(old: Offer, new: Offer) -> Change:
    """Return the loss of all binaries, which is grave unless a new dependency may have taken them over."""
    # Of a wheel that was not downloaded, only the name is known.
    has_moved = old.package.artifact.size and required_projects(new.package) - required_projects(old.package)
    return _named_loss("compiled code", "compiled-code", "its compiled code", "It has no binary left.", not has_moved)


def _ability_changes(old: Offer, new: Offer) -> Iterator[Change]:
    """Yield what the binaries could do and no longer can, and the loss of all binaries, modules or type stubs."""
    # What could not be read may hold anything, unless it is only another file, such as damaged test data.
    stems = {binary.name.partition(".")[0] for binary in old.binaries}
    if any(not p.path or PurePosixPath(p.path).name.partition(".")[0] in stems for p in new.package.artifact.problems):
        return
    if old.binaries and not new.binaries:
        yield _lost_compiled_code(old, new)
    for loss in losses(Profile(old), Profile(new)) if new.binaries else ():
        change = _named_loss(*loss)
        if loss.subject == "assertions":
            change = replace(change, before="off", now="on", message="Assertions are now on.")
        yield change
    before, now = old.files(), new.files()
    modules, remaining = ([path for path in files if path.endswith((".py", ".pyc"))] for files in (before, now))
    if modules and not (remaining or new.binaries or required_projects(new.package) - required_projects(old.package)):
        yield _named_loss("modules", "modules", "all its modules", f"It had {some(sorted(modules), 3)}.")
    # A package that has just declared itself typed has moved its types into the code.
    is_typed_inline = any(path.endswith("py.typed") for path in now.keys() - before.keys())
    if (stubs := type_stubs(before)) and not type_stubs(now) and not is_typed_inline:
        yield _named_loss("type stubs", "stubs", "all its type stubs", f"It had {some(stubs, 3)}.")


def _python_changes(old: list[Offer], new: list[Offer]) -> Iterator[Change]:
    """Yield the changes in which Pythons the wheels of one platform support. Python 2's py2 tag is ignored."""
    before, now = ({tag for offer in offers for tag in offer.pythons() if tag[0] != "py2"} for offers in (old, new))
    gone = [tag for tag in before if not any(python_tags.admits(other, tag) for other in now)]
    added = (tag for tag in now if not any(python_tags.admits(other, tag) for other in before))
    # A wheel for each of today's Pythons leaves the next Python with none.
    is_for_one = any(python_tags.admits(tag, other) for tag in before if tag[1] == "abi3" for other in now)
    if is_for_one and all(abi.startswith(("cp", "pypy", "graalpy")) for _, abi in now):
        evidence = "The previous release had an abi3 wheel, which serves later Pythons too."
        yield _named_loss("stable ABI", "abi3", "the stable ABI", evidence)
        gone = [tag for tag in gone if tag[1] != "abi3"]
    yield from _set_changes("Python", list(map(python_tags.shown, gone)), list(map(python_tags.shown, added)))


def _offer_changes(old: Offer, new: Offer) -> Iterator[Change]:
    """Yield the changes between two releases of a package on one platform.

    It covers abilities, modules, libraries, data files, executable bits, GPUs, minimum requirements and size.
    """
    yield from _ability_changes(old, new)
    before, now = old.modules(), new.modules()
    # A private extension can move to another folder, since only the wheel's own code imports it.
    moved = {PurePosixPath(path).name for path in now - before} & {PurePosixPath(path).name for path in before - now}
    stayed = [{p for p in paths if not (PurePosixPath(p).name in moved and "/_" in f"/{p}")} for paths in (before, now)]
    yield from _set_changes("extension module", *stayed)
    yield from _library_changes(old, new)
    old_files = old.files()
    new_files = new.files()
    programs = new.programs()
    unread = {installed_path(new.package.artifact, problem.path or "") for problem in new.package.artifact.problems}
    yield from _set_changes("module", lost_modules(old_files, {*new_files, *unread}, new.modules()), ())
    yield from _set_changes("data file", lost_data(old_files, {*new_files, *programs, *unread}), ())
    was_executable = (path for path, is_executable in old.programs().items() if is_executable)
    yield from _set_changes("executable bit", [path for path in was_executable if programs.get(path) is False], ())
    yield from _gpu_changes(old, new)
    yield from _minimum_requirement_changes(old, new)
    before_size, size = old.package.artifact.size, new.package.artifact.size
    if max(before_size, size) >= max(_SIZE_THAT_MATTERS, _NOTABLE_GROWTH * min(before_size, size)):
        yield Change("", "size", format_size(before_size), format_size(size), size >= 2 * before_size, items=("size",))


def _library_changes(old: Offer, new: Offer) -> Iterator[Change]:
    """Yield the native libraries that were added or lost, and the changes in the C exports of those that stayed."""
    before, now = old.own_libraries(), new.own_libraries()
    remaining = {binary.name for binary in new.binaries}
    # A wheel's own code knows the name of its library, so one that was renamed or moved is no loss.
    is_renamed = new.package.artifact.kind == "wheel" and len(now.keys() - before.keys()) >= len(
        before.keys() - now.keys()
    )
    for change in _set_changes("library", before, now):
        has_moved = new.package.artifact.kind == "wheel" and all(
            before[path].name in remaining for path in change.items if path in before
        )
        if not (is_renamed and before.keys() - now.keys()) and not (change.is_loss and has_moved):
            yield change
    for path in (path for path in now if path in before):
        offered, offers = old.interface_of(before[path]), new.interface_of(now[path])
        still_there = offers or [name for name in offered if name in now[path].linkage.exports]
        yield from _set_changes(f"export of {path.rpartition('/')[2]}", offered, still_there if offered else ())


def _gpu_changes(old: Offer, new: Offer) -> Iterator[Change]:
    """Yield the GPU architectures that were added, and those that were dropped and that no remaining code covers."""
    if not (now := new.device_targets()):
        return

    def is_unserved(target: GpuTarget) -> bool:
        """Return whether a GPU that this old target served can run nothing of the new release."""
        reached = (gpu for gpu in (target.number, *(_GPUS if target.ptx else ())) if runs_on(target, gpu))
        return not all(any(runs_on(other, gpu) for other in now) for gpu in reached)

    dropped = [target for target in sorted(old.device_targets()) if target not in now]
    if unserved := tuple(str(target) for target in dropped if is_unserved(target)):
        message = "This no longer runs on a GPU that the previous release ran on."
        yield Change(
            "", "GPU architecture", some(unserved), _NOTHING, True, items=unserved, message=message, is_grave=True
        )
    # PTX still runs there, but only after a long wait for the driver's compiler.
    slower = (
        t for t in dropped if not (t.ptx or is_unserved(t) or any(runs_on(o, t.number) for o in now if not o.ptx))
    )
    added = set(new.gpu_targets()) - set(old.gpu_targets())
    yield from _set_changes("GPU architecture", list(map(str, slower)), added)


def _minimum_requirement_changes(old: Offer, new: Offer) -> Iterator[Change]:
    """Yield the changes in the oldest system, the oldest processor and Requires-Python. A rise counts as a loss."""
    if (before := old.floor()) and (now := new.floor()) and before != now:
        yield Change("", "oldest system", str(old.system()), str(new.system()), now > before, items=("floor",))
    for before_level in old.cpu_levels():
        for level in new.cpu_levels():
            if level != before_level and baselines.arch_of(level) == baselines.arch_of(before_level):
                rose = not baselines.features(level) <= baselines.features(before_level)
                yield Change("", "oldest processor", before_level, level, rose, items=("processor",))
    # A large binary that needs AVX all through may still guard its AVX-512 code, so only a change tells.
    with_avx512 = [
        [b for b in offer.binaries if b.census.vectors.get("avx512f", 0) >= _MUCH_CODE] for offer in (old, new)
    ]
    if not with_avx512[0] and any(_needs_only_avx(new, binary) for binary in with_avx512[1]):
        yield Change("", "oldest processor", "one without AVX-512", "probably one with it", True, items=("processor",))
    before_range, now_range = (python_tags.requires_python(offer.package.artifact) for offer in (old, new))
    if before_range != now_range:
        rose = any(f"3.{n}.99" in before_range and f"3.{n}.99" not in now_range for n in range(30))
        shown = (str(versions) or ANY for versions in (before_range, now_range))
        yield Change("", "Requires-Python", next(shown), next(shown), rose, items=("requires-python",))


def _needs_only_avx(offer: Offer, binary: Binary) -> bool:
    """Return whether a binary is known to need AVX of every processor, and not known to need AVX-512."""
    needed = required_features(offer.package, binary)
    return "avx" in needed and "avx512f" not in needed
