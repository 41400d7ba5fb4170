"""All that shipway asks of cibuildwheel's internals: its options, its identifiers and its images."""

import dataclasses
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from configparser import ConfigParser
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

from cibuildwheel import errors, options
from cibuildwheel.environment import EnvironmentParseError, parse_environment
from cibuildwheel.oci_container import OCIContainerEngineConfig
from cibuildwheel.platforms import ALL_PLATFORM_MODULES
from cibuildwheel.selector import EnableGroup
from cibuildwheel.typing import PlatformName
from cibuildwheel.util.resources import PINNED_DOCKER_IMAGES
from packaging.specifiers import SpecifierSet

from shipway.errors import UsageError

_TABLE = options.ShlexTableFormat(default_value="")
_FORMATS: dict[str, options.OptionFormat] = {
    "environment": options.EnvironmentFormat(),
    "environment-pass": options.ListFormat(sep=" "),
    "config-settings": _TABLE,
    "container-engine": options.ShlexTableFormat(sep="; ", pair_sep=":", allow_merge=False),
    **dict.fromkeys(("before-all", "before-build", "repair-wheel-command"), options.ListFormat(sep=" && ")),
}
_WORDS = options.ListFormat(sep=" ", quote=shlex.quote)
_OTHER_FORMATS = dict.fromkeys(("before-test", "test-command"), _FORMATS["before-all"])


class EngineSettings(NamedTuple):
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
    known = ALL_PLATFORM_MODULES["linux"].all_python_configurations()
    return next(f"{cast(Any, each).path}/bin" for each in known if each.identifier == identifier)


def read_options(system: str, identifier: str, folder: Path, environment: Mapping[str, str]) -> options.Options:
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
    return _pinned_images(identifier).get(image, image)


def _pinned_images(identifier: str) -> Mapping[str, str]:
    pinned = ConfigParser()
    pinned.read(PINNED_DOCKER_IMAGES, encoding="utf-8")
    return dict(pinned).get(identifier.partition("_")[2], {})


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


def glibc_of(image: str) -> tuple[int, ...]:
    found = re.search(r"manylinux_2_(\d+)", image.replace("manylinux2014", "manylinux_2_17"))
    return (2, int(found[1])) if found else ()


def image_for(glibc: tuple[int, ...], identifier: str) -> str | None:
    """Return the name of a build's newest pinned image whose wheels run on this glibc, or else of its oldest."""
    names = sorted(filter(glibc_of, _pinned_images(identifier)), key=glibc_of)
    return [*names[:1], *(name for name in names if glibc_of(name) <= glibc)][-1] if glibc and names else None


class _TolerantReader(options.OptionsReader):
    """A reader that notes the options and groups that cibuildwheel has retired, and does not refuse them."""

    def __init__(self, file: Path | None, system: str, environment: Mapping[str, str]) -> None:
        self.retired: list[str] = []
        super().__init__(file, platform=cast(PlatformName, system), env=environment)

    def _validate_global_option(self, name: str) -> None:
        try:
            super()._validate_global_option(name)
        except options.OptionsReaderError:
            self.retired.append(name)

    def get(self, name: str, **how: Any) -> str:
        value = super().get(name, **how)
        if name != "enable":
            return value
        groups = {"all", *EnableGroup}
        self.retired += [f"enable = {word}" for word in value.split() if word not in groups]
        return " ".join(word for word in value.split() if word in groups)


class ProjectOptions:
    """A project's options for one system, from its files and these variables. What is refused is a UsageError."""

    def __init__(self, system: str, folder: Path, environment: Mapping[str, str], config_file: str = "") -> None:
        self._folder = folder
        arguments = dataclasses.replace(
            options.CommandLineArguments.defaults(), package_dir=folder, config_file=config_file
        )
        with self._refusals():
            whole = options.Options(cast(PlatformName, system), arguments, environment, defaults=True)
            self._reader = whole.reader = _TolerantReader(whole.config_file_path, system, environment)
            self.selects = whole.globals.build_selector
            self.tests = whole.globals.test_selector
        self.is_stated = bool(self._reader.config_options)
        self.retired = self._reader.retired
        self.requires_python = self.selects.requires_python or SpecifierSet()
        self.architectures = {word.lower() for word in self.words("archs")} or {"auto"}

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            with _as_value_errors():
                yield
        except ValueError as error:
            raise UsageError(f"{self._folder}: cibuildwheel refuses the project's settings: {error}") from None

    def get(self, name: str, identifier: str | None = None) -> str:
        """Return an option's value for a build, as a CIBW_* variable would spell it."""
        with self._refusals(), self._reader.identifier(identifier):
            return self._reader.get(name, option_format=_FORMATS.get(name) or _OTHER_FORMATS.get(name, _WORDS))

    def words(self, name: str, identifier: str | None = None) -> list[str]:
        with self._refusals():
            words = shlex.split(self.get(name, identifier))
        return re.findall(r"[^,\s]+", " ".join(words)) if name in ("archs", "test-extras") else words

    def image(self, identifier: str) -> str:
        return self.get(image_option(identifier), identifier)

    def states_an_image(self, identifier: str) -> bool:
        return self.image(identifier) not in ("", self._reader.default_options[image_option(identifier)])

    def variable(self, name: str, identifier: str) -> str | None:
        """Return what the option `environment` assigns to a variable, unless a command computes that."""
        with self._refusals():
            return fixed_values(self.get("environment", identifier), [name], {}).get(name)
