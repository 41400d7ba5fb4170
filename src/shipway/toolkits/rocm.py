"""ROCm, which shipway uses where it is installed, and does not fetch."""

from collections.abc import Iterable
from pathlib import Path

from shipway.host import tools
from shipway.host.processes import Log
from shipway.pipeline.cells import Cell
from shipway.toolkits.toolkit import CiJob, LocalToolkit, Toolkit


class RocmToolkit(Toolkit):
    gpu_probe = ("rocminfo",)

    def obstacle(self, cell: Cell) -> str | None:
        return None if tools.which("hipcc", "hipconfig") else "hipcc is missing: install ROCm"

    def on_this_machine(self, cell: Cell, sources: Iterable[Path], log: Log) -> LocalToolkit:
        hipcc = tools.which("hipcc", "hipconfig")
        return LocalToolkit({"hipcc": hipcc} if hipcc else {})

    def ci_lack(self, cell: Cell, job: CiJob) -> str | None:
        advice = 'Put its hipcc on PATH in a step under "ci.before", or name a runner that has it'
        return f"{job.hosted_label} has no ROCm. {advice}" if job.hosted_label and not job.in_container else None
