"""Put built libraries where the .NET projects expect them, as `dotnet.place` says."""

from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.inspect.artifacts import inspect_files
from shipway.packages.nuget.libraries import libraries_of, stem
from shipway.pipeline.model.dotnet import Dotnet


def place_libraries(job: Job, dotnet: Dotnet) -> list[bytes]:
    """Write the libraries that earlier cells have built into the staged project, and return their contents."""
    sources = {cell.id: (cell, file) for cell, file in job.inputs if cell.compiles and dotnet.place}
    placed: dict[str, bytes] = {}
    for (cell, _), built in zip(sources.values(), inspect_files([file for _, file in sources.values()]), strict=True):
        # A project expects libfoo.so, also where the build has made libfoo.so.1.
        own = [stem(binary.name) for binary in built.binaries if binary.path.startswith("native/")]
        libraries = dict(
            libraries_of(built, dotnet.natives, [name for name in dotnet.natives or own if "*" not in name])
        )
        for entry in (entry for entry in dotnet.place if entry.applies_to(cell.variant, cell.platform)):
            for name, content in libraries.items():
                path = f"{entry.to.replace('{runtime}', cell.target.runtime_id)}/{name}"
                if placed.setdefault(path, content) != content:
                    raise BuildError(
                        f'two builds would both be placed at {path}. Under "dotnet.place", write {{runtime}} in the '
                        "folder, or give each variant or platform an entry of its own"
                    )
    for path, content in placed.items():
        job.log.write(f"== placing {path}")
        (job.project / path).parent.mkdir(parents=True, exist_ok=True)
        (job.project / path).unlink(missing_ok=True)
        (job.project / path).write_bytes(content)
    return list(placed.values())
