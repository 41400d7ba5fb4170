"""The builders. `builder: auto` takes the first that can build a cell."""

from shipway.builders.builder import Builder
from shipway.builders.cibuildwheel.builder import CibuildwheelBuilder
from shipway.builders.cross.builder import CrossBuilder
from shipway.builders.host import HostBuilder

BUILDERS: dict[str, Builder] = {"cibuildwheel": CibuildwheelBuilder(), "host": HostBuilder(), "cross": CrossBuilder()}
