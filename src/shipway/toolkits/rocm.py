"""ROCm, which shipway uses where it is installed, and does not fetch."""

from collections.abc import Iterator

from shipway.host import tools
from shipway.host.processes import Log
from shipway.pipeline.cells import Cell
from shipway.sources.staging import Sources
from shipway.toolkits.toolkit import CiJob, LocalToolkit, Toolkit


class RocmToolkit(Toolkit):
    gpu_probe = ("rocminfo",)

    def obstacle(self, cell: Cell) -> str | None:
        return None if tools.which("hipcc", "hipconfig") else "hipcc is missing: install ROCm"

    def on_this_machine(self, cell: Cell, sources: Sources, log: Log) -> LocalToolkit:
        hipcc = tools.which("hipcc", "hipconfig")
        return LocalToolkit({"hipcc": hipcc} if hipcc else {})

    def ci_faults(self, cell: Cell, job: CiJob) -> Iterator[str]:
        """Yield a message if the job compiles directly on a hosted CI runner, since those have no ROCm."""
        if job.hosted_label and cell.platform and not job.in_container:
            yield f"{job.hosted_label} has no ROCm. Name a runner of your own that has"
