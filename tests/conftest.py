import getpass
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import cmake
import csharp_server
import jinja2
import pytest
from filelock import FileLock
from hypothesis import settings
from platformdirs import user_cache_path

import container_engine
from dotnet_projects import NO_SOURCES
from servers import Forge, gitea
from shipway import secrets
from shipway.host import containers, dotnet_sdk, interpreters, tools
from support import cli, copy_sample, missing, need_linux, no_program, write

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

# Fetched tools stay between runs, apart from the user's own cache.
os.environ["SHIPWAY_CACHE_DIR"] = str(user_cache_path("shipway-tests"))
# No test may find a real destination, a real credential, or a CI service's files.
for name in list(os.environ):
    if name.startswith(
        (
            "TWINE_",
            "NUGET_API",
            "NUGET_USER",
            "NUGET_PASS",
            "GH_TOKEN",
            "SHIPWAY_INDEX",
            "SHIPWAY_NUGET",
            "CIBW_",
            "GITHUB_",
            "ACTIONS_",
        )
    ):
        del os.environ[name]
os.environ["PYTHONIOENCODING"] = "utf-8"
# The tests start Python and the .NET SDK hundreds of times, each for a moment.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ |= {"DOTNET_TieredPGO": "0", "DOTNET_gcServer": "0", "DOTNET_EnableWriteXorExecute": "0"}
os.environ |= {"DOTNET_TC_CallCountThreshold": "FFFF", "RunAnalyzers": "false"}
# The command that pip installs for CMake starts Python first.
os.environ["PATH"] = os.pathsep.join([cmake.CMAKE_BIN_DIR, os.environ["PATH"]])
os.environ |= csharp_server.VARIABLES
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
# Where an engine runs, `auto` would pull images. The tests that want one bring their own.
_NO_ENGINE = Path(os.environ["SHIPWAY_CACHE_DIR"], "no-engine").as_uri().replace("file:", "unix:")
os.environ |= {"DOCKER_HOST": _NO_ENGINE, "CONTAINER_HOST": _NO_ENGINE}


# A workspace is locked by its path, and many tests build projects of one name. So each worker has its own folder.
_own = Path(tempfile.gettempdir(), f"shipway-{getpass.getuser()}-{os.environ.get('PYTEST_XDIST_WORKER', 'main')}")
# NuGet looks for its settings in every folder above a project, so no test's restore asks a public feed.
write(_own, {"nuget.config": NO_SOURCES.format("")})
os.environ["TMPDIR"] = tempfile.tempdir = str(_own)


@pytest.fixture(scope="session", autouse=True)
def _templates_are_compiled_once():
    compiled, compile_anew = {}, jinja2.Environment.compile

    def compile_once(environment, *arguments):
        if arguments not in compiled:
            compiled[arguments] = compile_anew(environment, *arguments)
        return compiled[arguments]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jinja2.Environment, "compile", compile_once)
        yield


@pytest.fixture(scope="session")
def _csharp_server():
    server = csharp_server.CSharpServer()
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def _quick_means_quick(request, monkeypatch, _csharp_server):
    """To a quick test, this machine has no program and no network."""
    if not request.node.get_closest_marker("quick"):
        _csharp_server.start()
        yield
        return
    monkeypatch.setattr(subprocess.Popen, "__init__", no_program)
    monkeypatch.setattr("python_discovery.get_interpreter", lambda *_, **__: None)
    for remembered in ("_learned", "_declared"):
        monkeypatch.setattr(secrets, remembered, set())
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a quick test opens no connection"))
    yield
    for answer in (
        containers.why_not_running,
        tools.version_of,
        interpreters.find_python,
        dotnet_sdk.installed_dotnet,
    ):
        answer.cache_clear()


@pytest.fixture(scope="session")
def sample_toolchains():
    need_linux("gcc")
    for name, present in (("zig", tools.zig()), ("nvcc", tools.nvcc()), ("the .NET SDK", dotnet_sdk.can_get_dotnet())):
        if not present:
            missing(name)


@pytest.fixture(scope="session")
def small_release(sample_toolchains, tmp_path_factory):
    """The sample for Linux alone: two wheels, an sdist, three NuGet packages and their symbols."""
    # The workers of one run share the folder above their own, and the first to come here builds for all.
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "small-release"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "finished").exists():
            file = copy_sample(folder, "platforms: linux-x86_64\nsmoke: []\ntrials: []", "RelWithDebInfo")
            cli("build", file, "--output", folder / "dist", "--strict", "--no-cache")
            (folder / "finished").touch()
    return folder / "dist"


@pytest.fixture(scope="session")
def engine():
    """The variables with which shipway finds Podman and the tests' images."""
    if lacking := container_engine.why_unavailable():
        missing(lacking)
    return container_engine.variables()


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="Also run the costly further cases for real tools.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Leave out the exhaustive tests unless they are asked for, and give all tests of one server to one worker."""
    if not config.getoption("exhaustive"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("exhaustive")])
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]
    for item in items:
        uses = " ".join([item.name, *item.fixturenames])
        for server, signs in (("gitea", ("gitea", "_running_forge")), ("devpi", ("devpi",))):
            if any(sign in uses for sign in signs):
                item.add_marker(pytest.mark.xdist_group(server))


@pytest.fixture(scope="session")
def _running_forge():
    with Forge() as forge, gitea(forge.url) as (forge.upstream, forge.token):
        yield forge
        forge.shutdown()


@pytest.fixture
def forge(_running_forge):
    _running_forge.reset()
    return _running_forge
