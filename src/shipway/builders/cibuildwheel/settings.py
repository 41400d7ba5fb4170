"""Translate a BuildSpec into cibuildwheel's options.

cibuildwheel's variables replace the project's own settings. So it is first asked what the project's settings come to
for this cell, and ours are appended to its answer.
"""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from shipway.builders.cibuildwheel.identifiers import identifier
from shipway.builders.job import BuildRequest, inherited_by
from shipway.builders.repair_options import repair_options
from shipway.errors import BuildError
from shipway.internals import cibuildwheel
from shipway.pipeline import flags
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells.building import as_built, backend_of
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec

# These choose what to build, and the cell has already chosen.
_SELECTORS = re.compile(r"CIBW_(BUILD|SKIP|PLATFORM|ARCHS(_\w+)?|OUTPUT_DIR)")
_REPAIR_TOOLS = re.compile(r"\b(auditwheel(?: -v+)? repair|delvewheel repair|delocate-wheel)\b")
_COMPILER_CHOICES = ("CC", "CXX", "MACOSX_DEPLOYMENT_TARGET")


@dataclass(frozen=True)
class Launch:
    indexes: Mapping[str, str] = field(default_factory=dict)
    """The variables that lead pip and uv to the user's indexes. The project's own settings win over them."""
    engine: str = "docker"
    create_arguments: Sequence[str] = ()
    before_all: str = ""
    before_build: str = ""
    """In a container, this command and `before_all` run after the project's own."""
    checkout: str | None = None
    """The project's folder, where cibuildwheel's commands find their files, if the backend runs in another."""
    builds_an_sdist: bool = False


def of_the_project(spec: BuildSpec, request: BuildRequest) -> dict[str, str]:
    cell = as_built(request.cell)
    folder = request.sources.root / spec.subfolder / backend_named(backend_of(cell, request.release)).folder
    try:
        own = cibuildwheel.stated_options(cell.target.os, identifier(cell), folder, _inherited(spec))
    except ValueError as error:
        raise BuildError(f"the project's cibuildwheel settings cannot be read: {error}") from error
    return own | {"image": cibuildwheel.full_image_name(cell.image, identifier(cell))} if cell.image else own


def compiler_choices(own: Mapping[str, str], spec: BuildSpec) -> dict[str, str]:
    """Return the compilers and the deployment target that the project sets, unless the pipeline sets them too."""
    names = set(_COMPILER_CHOICES) - set(spec.cell.environment)
    return cibuildwheel.fixed_values(own["environment"], names, spec.variables)


def environment_for(spec: BuildSpec, launch: Launch) -> dict[str, str]:
    """Return the environment variables with which cibuildwheel is started, including the CIBW_* options."""
    own = dict(spec.toolchain.settings)
    if launch.checkout:
        own |= {name: own[name].replace("{package}", launch.checkout) for name in ("before-all", "before-build")}
    values: dict[str, str] = {}

    def carried(value: str) -> str:
        """Return a reference to a variable that holds the value. cibuildwheel misreads some quoted texts."""
        values[name := f"SHIPWAY_VALUE_{len(values)}"] = value
        return f'"${{{name}}}"'

    # An index that the pipeline states has to be spelled as the container finds it.
    stated = {
        name: value if spec.places["project"] in value else launch.indexes.get(name, value)
        for name, value in flags.without_conflicts(spec.cell.environment).items()
    }
    first = assignments(spec, Recipe(variables=dict(launch.indexes)), carried)
    last = assignments(spec, Recipe(variables=stated).then(spec.whole_recipe), carried)
    changed = {
        "environment": f"{first} {own['environment'].strip()} {last}".strip(),
        "environment-pass": " ".join([own["environment-pass"], *spec.release.settings.pass_secrets, *values]),
        "config-settings": cibuildwheel.format_config_settings(_merged(own["config-settings"], spec.recipe)),
        "repair-wheel-command": _repair_command(spec, own["repair-wheel-command"]),
        # The project's tests can need files that an sdist lacks, or the rest of the wheel that a part goes into.
        **({"test-command": ""} if launch.builds_an_sdist or spec.cell.kind == "part" else {}),
    }
    # pip reads the variable that adds the `build-against` wheels to the build environment, and uv does not.
    for_every_system = {"build-frontend": "build"} if spec.against else {}
    if container := spec.toolchain.container:
        engine = cibuildwheel.engine_settings(own["container-engine"])
        volumes = (f"--volume={volume}" for volume in (*container.volumes, *spec.caching.volumes))
        names_a_network = any(word.startswith("--net") for word in engine.create_arguments)
        further = (word for word in launch.create_arguments if not (names_a_network and word.startswith("--net")))
        arguments = shlex.join([*engine.create_arguments, *volumes, *further])
        host_mount = f"disable_host_mount: {engine.disable_host_mount}"
        changed |= {
            "container-engine": f"{launch.engine}; create_args: {arguments}; {host_mount}",
            # The project's before-all installs what the steps may need.
            "before-all": " && ".join(filter(None, [*container.setup, own["before-all"], launch.before_all])),
            "before-build": " && ".join(filter(None, [own["before-build"], launch.before_build])),
        }
        for_every_system[cibuildwheel.image_option(identifier(spec.cell))] = container.image
    elif launch.checkout:
        changed |= {name: own[name] for name in ("before-all", "before-build")}
    options = for_every_system | {f"{name}-{spec.cell.target.os}": value for name, value in changed.items()}
    return _inherited(spec) | values | {_variable(name): value for name, value in options.items()}


def assignments(spec: BuildSpec, recipe: Recipe, quoted: Callable[[str], str]) -> str:
    """Return a recipe's environment variables as NAME=value words, for a shell or for cibuildwheel.

    The function `quoted` returns the word that evaluates to a given text.
    """
    windows = spec.cell.target.os == "windows"
    separator = ";" if windows else ":"
    words = [f"{name}={quoted(value)}" for name, value in recipe.variables.items()]
    words += [f'{name}="${name} "{quoted(flags.join(name, new, windows))}' for name, new in recipe.flags.items()]
    words += [f'{name}={quoted(separator.join([*new, ""]))}"${name}"' for name, new in recipe.paths.items()]
    for name, usual in recipe.compilers.items():
        if spec.in_container:
            # cibuildwheel's own evaluator does not support ${NAME:-default}, so a shell expands it.
            words.append(f"""{name}="$(sh -c 'echo {recipe.launcher} ${{{name}:-{usual}}}')\"""")
        else:
            words.append(f"{name}={quoted(recipe.applied_to(spec.base_environment)[name])}")
    return " ".join(words)


def _inherited(spec: BuildSpec) -> dict[str, str]:
    """Return the environment to start cibuildwheel from, without the CIBW_* variables that select what to build."""
    return {name: value for name, value in inherited_by(spec).items() if not _SELECTORS.fullmatch(name)}


def _variable(option: str) -> str:
    return f"CIBW_{option.replace('-', '_').upper()}"


def _repair_command(spec: BuildSpec, own: str) -> str:
    """Return the project's repair command, `own`, with shipway's options inserted after the repair tool's name."""
    arguments = repair_options(spec)
    system = spec.cell.target.os
    if system == "windows" and "--add-path" not in own:
        # delvewheel looks for a DLL on PATH, even if the wheel holds it.
        arguments.append("--ignore-existing")
    # The arguments for delvewheel never need quotes.
    words = " ".join(arguments) if system == "windows" else shlex.join(arguments)
    start = ""
    if folders := spec.recipe.paths.get("DYLD_LIBRARY_PATH"):
        # macOS strips this variable from the shell that runs the command, so the command sets it again.
        start = f"DYLD_LIBRARY_PATH={shlex.quote(':'.join(folders))}"
    return _REPAIR_TOOLS.sub(lambda tool: f"{start} {tool[0]} {words}".strip(), own)


def _merged(own: str, recipe: Recipe) -> dict[str, list[str]]:
    """Return the project's config-settings merged with the recipe's.

    The recipe's values extend the lists of arguments, and replace any other setting.
    """
    merged = cibuildwheel.parse_config_settings(own)
    for key, values in recipe.config_settings.items():
        # The *-args settings are lists of arguments, in which the last wins. Any other setting has one value.
        merged[key] = [*(merged.get(key, []) if key.endswith("-args") and key != "build-args" else []), *values]
    return merged
