"""Keep one C# compiler server running for each test worker, which halves the time of every `dotnet build`."""

import os
import subprocess
from pathlib import Path

from shipway.host import cache, dotnet_sdk
from shipway.host.conda_forge import conda_name
from shipway.host.processes import Log

NAME = f"shipway-tests-{os.getpid()}"
VARIABLES = {"UseSharedCompilation": "true", "SharedCompilationId": NAME}


class CSharpServer:
    def __init__(self):
        self._process = None

    def start(self):
        """Start the server, unless it is running or no test has fetched the SDK yet. A build works without it."""
        is_running = self._process and self._process.poll() is None
        if is_running or not (cache.is_prepared(conda_name(["dotnet-sdk"])) or dotnet_sdk.installed_dotnet()):
            return
        dotnet = Path(dotnet_sdk.dotnet(Log())).resolve()
        servers = dotnet.parent.glob("sdk/*/Roslyn/bincore/VBCSCompiler.dll")
        newest = max(servers, key=lambda file: int(file.parents[2].name.partition(".")[0]))
        silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen([dotnet, newest, f"-pipename:{NAME}"], **silent)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
