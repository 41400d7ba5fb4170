"""The commands `shipway ci` and `shipway lock`, and `shipway setup-cuda`, which the generated workflows call."""

import re
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from shipway import files
from shipway.ci import locking, workflow_files, workflows
from shipway.ci.feasibility import refuse_what_must_fail, untested_in_ci
from shipway.ci.install import require_install
from shipway.ci.registry import CI_PROVIDERS
from shipway.cli.messages import load_pipeline
from shipway.cli.options import PIPELINE
from shipway.cli.parsing import command, flag, option
from shipway.errors import ShipwayError, UsageError
from shipway.host.processes import Log
from shipway.pipeline.loading import Pipeline
from shipway.terminal import say
from shipway.toolkits.cuda import installations
from shipway.wording import plural

_PROVIDER = option("--provider PROVIDER", "The CI service.", choices=CI_PROVIDERS, required=True)


@command(
    PIPELINE,
    _PROVIDER,
    option(
        "--output -o FILE",
        "Write the workflow to this file, or to standard output if it is -. The default is where the CI service looks "
        "for it.",
        Path,
    ),
    flag("--check", "Write nothing, and fail if the workflow or its lock files are missing or out of date."),
)
def ci(given: Namespace) -> None:
    """Write the workflow for GitHub Actions or Azure Pipelines.

    The workflow builds the pipeline's packages in parallel matrix jobs, and checks and tests them. It does a dry run
    for a pull request, and uploads the packages for a release tag. The lock files that pin what its jobs install are
    written too, if they are missing or out of date.

    Example: shipway ci pipelines/release.yml --provider github
    """
    pipeline, provider, output, check = given.pipeline, given.provider, given.output, given.check
    loaded = load_pipeline(pipeline)
    wanted = workflows.generate(loaded, provider)
    doubts = refuse_what_must_fail(loaded, provider)
    for warning in (*doubts, *workflows.warnings_about(loaded), *untested_in_ci(loaded.plan, provider)):
        say(warning)
    stale = next(locking.stale_files(loaded, workflows.repository_root(loaded)), None)
    advice = f"{stale} is missing or out of date. Run: {shlex.join(['shipway', 'lock', str(pipeline)])}"
    if stale and check:
        raise ShipwayError(advice)
    if output == Path("-"):
        if stale:
            say(f"warning: {advice}")
        sys.stdout.buffer.write(wanted.encode())
        return
    file = output or workflow_files.default_file(loaded, provider)
    if check and (drift := workflow_files.drift_of(file, wanted)):
        again = ["shipway", "ci", str(pipeline), "--provider", provider, *(["--output", str(output)] if output else [])]
        raise ShipwayError(f"{file} {drift}\nTo regenerate it, run: {shlex.join(again)}")
    if not check:
        workflow_files.refuse_if_taken(file, loaded)
        if stale:
            _write_locks(loaded, upgrade=False)
        files.write_text(file, wanted)
    print(f"{file} is up to date" if check else f"wrote {file}")


@command(PIPELINE, flag("--upgrade", "Pin the newest versions, in place of those that are pinned already."))
def lock(given: Namespace) -> None:
    """Write the lock files that pin shipway's dependencies in CI.

    The pipeline's setting "ci.lock" names the files. The CI jobs install shipway's dependencies from them, by hash.

    Example: shipway lock pipelines/release.yml
    """
    loaded = load_pipeline(given.pipeline)
    require_install(loaded, "github")
    if loaded.release.settings.ci.lock is False:
        raise UsageError(f'{given.pipeline}: "ci.lock" is false, so the jobs use no lock file. Remove that setting')
    _write_locks(loaded, given.upgrade)


def _write_locks(loaded: Pipeline, upgrade: bool) -> None:
    written = locking.write_locks(loaded, workflows.repository_root(loaded), upgrade, Log())
    for file, count in written.items():
        print(f"wrote {file}, which pins {plural(count, 'distribution')}")


@command(option("version VERSION", "The version of the CUDA toolkit, such as 12.9."), _PROVIDER)
def setup_cuda(given: Namespace) -> None:
    """Install a CUDA toolkit in a CI job.

    The toolkit comes from conda-forge, unless it is installed already. Its environment variables are set for the job's
    later steps. The workflows that `shipway ci` writes call this command.

    Example: shipway setup-cuda 12.9 --provider github
    """
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", given.version):
        raise UsageError(f'"{given.version}" is not a CUDA version such as "12.9"')
    for name, value in installations.set_up_for_ci(given.version, Log()).items():
        CI_PROVIDERS[given.provider].set_variable(name, value)
