"""Wheels."""

from pathlib import Path

from shipway.builders.job import Job, Request
from shipway.host import interpreters
from shipway.packages.kind import PackageKind
from shipway.pipeline.spec import BuildSpec, Toolchain


class Wheels(PackageKind):
    def resolve(self, request: Request, builder: str) -> BuildSpec:
        from shipway.builders.resolution import resolve

        if request.cell.compiles:
            return resolve(request, builder)
        # For a pure wheel any Python will do, where the cell's own is missing.
        python = interpreters.python_for(request.cell.python, request.cell.abi) or interpreters.this_python()
        return resolve(request, builder, Toolchain(python=python))

    def make(self, job: Job) -> list[Path]:
        from shipway.packages.wheel.making import make_wheel

        return make_wheel(job)


PACKAGE_KIND = Wheels()
