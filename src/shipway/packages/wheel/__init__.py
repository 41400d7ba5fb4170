"""Wheels."""

from pathlib import Path

from shipway.builders.job import Job, Request
from shipway.host import interpreters
from shipway.packages.kind import PackageKind
from shipway.pipeline.spec import BuildSpec, Toolchain


class Wheels(PackageKind):
    def resolve(self, request: Request, builder: str) -> BuildSpec:
        """Return a wheel cell's build specification. A pure wheel's toolchain is only a Python."""
        from shipway.builders.resolution import resolve

        if request.cell.compiles:
            return resolve(request, builder)
        # For a pure wheel any Python will do, where the cell's own is missing.
        python = interpreters.python_for(request.cell.python, request.cell.abi) or interpreters.this_python()
        return resolve(request, builder, Toolchain(python=python))

    def make(self, job: Job) -> list[Path]:
        """Build the cell's wheel, and return it with any archive of its symbols."""
        from shipway.packages.wheel.making import make_wheel

        return make_wheel(job)


PACKAGE_KIND = Wheels()
