"""The project's own command, for libraries that no Python package holds. packages/libraries/carrier.py runs it."""

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec


class OwnCommand(Backend):
    """The backend that runs the pipeline's `dotnet.command`."""

    modules = ()
    folder = ".shipway-carrier"
    builds_for_python = False
    cross_compiles = True
    finds_msvc = False
    reads_only_cc = True

    def recipe(self, spec: BuildSpec) -> Recipe:
        """Return the variables that tell the command its runtime id, its configuration and cargo's profile."""
        own = {"SHIPWAY_RUNTIME_ID": spec.cell.target.runtime_id, "SHIPWAY_CONFIGURATION": spec.configuration.name}
        return Recipe({}, spec.configuration.cargo_environment | own)
