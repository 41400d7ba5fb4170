"""All that shipway asks of cibuildwheel's internals: its options, its identifiers and its images."""

import dataclasses
import json
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from configparser import ConfigParser
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

from cibuildwheel import errors, options
from cibuildwheel.environment import EnvironmentParseError, parse_environment
from cibuildwheel.oci_container import OCIContainerEngineConfig
from cibuildwheel.platforms import ALL_PLATFORM_MODULES
from cibuildwheel.selector import EnableGroup, selector_matches
from cibuildwheel.typing import PlatformName
from cibuildwheel.util.resources import PINNED_DOCKER_IMAGES

_TABLE = options.ShlexTableFormat(default_value="")
_FORMATS: dict[str, options.OptionFormat] = {
    "environment": options.EnvironmentFormat(),
    "environment-pass": options.ListFormat(sep=" "),
    "config-settings": _TABLE,
    "container-engine": options.ShlexTableFormat(sep="; ", pair_sep=":", allow_merge=False),
    **dict.fromkeys(("before-all", "before-build", "repair-wheel-command"), options.ListFormat(sep=" && ")),
}


class EngineSettings(NamedTuple):
    """The parts of the option `container-engine`."""

    name: str
    create_arguments: tuple[str, ...]
    disable_host_mount: bool


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except (errors.FatalError, options.OptionsReaderError, EnvironmentParseError) as error:
        raise ValueError(str(error)) from error


def identifiers(system: str) -> list[str]:
    """Return every build identifier that cibuildwheel knows for a system, such as cp312-manylinux_x86_64."""
    return [known.identifier for known in ALL_PLATFORM_MODULES[cast(PlatformName, system)].all_python_configurations()]


def python_folder(identifier: str) -> str:
    """Return the folder of a Linux build's python in its container."""
    known = ALL_PLATFORM_MODULES["linux"].all_python_configurations()
    return next(f"{cast(Any, each).path}/bin" for each in known if each.identifier == identifier)


def read_options(system: str, identifier: str, folder: Path, environment: Mapping[str, str]) -> options.Options:
    """Return cibuildwheel's options for one build, from the project in `folder` and from the environment."""
    arguments = dataclasses.replace(options.CommandLineArguments.defaults(), package_dir=folder, only=identifier)
    return options.Options(cast(PlatformName, system), arguments, environment)


def stated_options(system: str, identifier: str, folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the options that shipway adds to, by name, as a CIBW_* variable would spell them.

    On Linux the result also has the full name of the "image". Raise ValueError if cibuildwheel refuses the settings.
    """
    with _as_value_errors():
        reader = read_options(system, identifier, folder, environment).reader
        with reader.identifier(identifier):
            stated = {name: reader.get(name, option_format=form) for name, form in _FORMATS.items()}
            image = reader.get(image_option(identifier), ignore_empty=True) if system == "linux" else ""
        engine_settings(stated["container-engine"])
        parse_environment(stated["environment"])
    return stated | {"image": full_image_name(image, identifier)}


def image_option(identifier: str) -> str:
    """Return the name of the option that sets a Linux build's image. A PyPy build takes CPython's."""
    return f"{identifier.partition('-')[2].replace('_', '-', 1)}-image"


def full_image_name(image: str, identifier: str) -> str:
    """Return the pinned image that a short name such as manylinux_2_28 stands for, and any other name as it is."""
    pinned = ConfigParser()
    pinned.read(PINNED_DOCKER_IMAGES, encoding="utf-8")
    return pinned.get(identifier.partition("_")[2], image, fallback=image)


def engine_settings(text: str) -> EngineSettings:
    parsed = OCIContainerEngineConfig.from_config_string(text)
    return EngineSettings(parsed.name, parsed.create_args, parsed.disable_host_mount)


def fixed_values(text: str, names: Collection[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Return what the option `environment` assigns to these names, except where a command computes the value."""
    assigned = (assignment for assignment in parse_environment(text).assignments if assignment.name in names)
    values = {each.name: each.evaluated_value(environment=environment, executor=lambda *_: "\0") for each in assigned}
    return {name: value for name, value in values.items() if "\0" not in value}


def parse_config_settings(text: str) -> dict[str, list[str]]:
    parsed = _TABLE.parse_table(text).items()
    return {key: [str(value)] if isinstance(value, str | bool | int) else list(value) for key, value in parsed}


def format_config_settings(settings: Mapping[str, Sequence[str]]) -> str:
    return _TABLE.format_table(settings)


def selector(system: str, folder: Path, stated: Mapping[str, list[str]]) -> Callable[[str], bool]:
    """Return a test of whether the settings build, skip and enable select an identifier, or raise ValueError.

    cibuildwheel is shown only these settings, because a project can have others that it has since retired.
    """
    groups = {"all", *(group.value for group in EnableGroup)}
    known = {**stated, "enable": [name for name in stated["enable"] if name in groups]}
    lines = (f"{key} = {json.dumps(words)}" for key, words in known.items() if words)
    with tempfile.TemporaryDirectory() as scratch, _as_value_errors():
        file = Path(scratch, "cibuildwheel.toml")
        file.write_text("\n".join(["[tool.cibuildwheel]", *lines]), encoding="utf-8")
        defaults = options.CommandLineArguments.defaults()
        arguments = dataclasses.replace(defaults, package_dir=folder, config_file=str(file))
        return options.Options(cast(PlatformName, system), arguments, {}).globals.build_selector


def pattern_matches(pattern: str, identifier: str) -> bool:
    return selector_matches(pattern, identifier)
