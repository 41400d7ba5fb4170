"""The destinations. An address goes to the first of its ecosystem that accepts it."""

from shipway.publish.destination import Destination
from shipway.publish.nuget_feed import NuGetServer
from shipway.publish.nuget_folder import NuGetFolder
from shipway.publish.python_index import PythonServer
from shipway.publish.static_index import StaticIndex

DESTINATIONS: tuple[type[Destination], ...] = (StaticIndex, PythonServer, NuGetServer, NuGetFolder)
