"""The order of uploads. A refusal that preflight cannot foresee should strike while the least is public."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from packaging.utils import canonicalize_name

from shipway.pipeline.kinds import kind_named
from shipway.publish.destination import Upload


def in_order(
    uploads: list[Upload], new: Collection[Upload] = (), routes: Mapping[Upload, object] | None = None
) -> list[Upload]:
    """Return the uploads in the order in which to send them, so that a refusal comes while the least is public.

    The first file to a destination tests its credentials, and the first of a project tests the name. That file is the
    project's largest, which tests the limit on size. A package follows what it depends on, and symbols follow their
    package. Other things being equal, the `new` files go first: their destination has never had their project.
    """
    depths = _depths(uploads)
    packages = sorted(
        (upload for upload in uploads if not kind_named(upload.kind).holds_symbols),
        key=lambda u: (kind_named(u.kind).upload_stage, depths[_project(u)], u not in new, -u.file.stat().st_size),
    )
    first_to_destination: dict[object, Upload] = {}
    first_of_project: dict[tuple[str | None, str], Upload] = {}
    for upload in packages:
        first_to_destination.setdefault((kind_named(upload.kind).ecosystem, routes and routes[upload]), upload)
        first_of_project.setdefault(_project(upload), upload)
    ordered = list(dict.fromkeys([*first_to_destination.values(), *first_of_project.values(), *packages]))
    position = {upload: number for number, upload in enumerate(ordered)}

    def rank(upload: Upload) -> tuple[int, bool]:
        """Return a sort key that keeps the packages in order.

        Symbols come right after their project's first package.
        """
        package = upload if upload in position else first_of_project.get(_project(upload), upload)
        return position.get(package, len(position)), package is not upload

    return sorted(uploads, key=rank)


def _project(upload: Upload) -> tuple[str | None, str]:
    return kind_named(upload.kind).ecosystem, canonicalize_name(upload.name)


def _depths(uploads: list[Upload]) -> dict[tuple[str | None, str], int]:
    """Return, for each project, the length of its longest chain of dependencies within the release.

    If the projects depend on each other in a cycle, every length is 0.
    """
    graph: dict[tuple[str | None, str], set[tuple[str | None, str]]] = {_project(upload): set() for upload in uploads}
    for upload in uploads:
        project = _project(upload)
        needed = {(project[0], canonicalize_name(name)) for name in upload.requires}
        graph[project] |= (needed & graph.keys()) - {project}
    depths = dict.fromkeys(graph, 0)
    try:
        for project in TopologicalSorter(graph).static_order():
            depths[project] = max((depths[other] + 1 for other in graph[project]), default=0)
    except CycleError:
        return dict.fromkeys(graph, 0)
    return depths
