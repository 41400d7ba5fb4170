"""The kinds of value in a pipeline file: how each is read, and how the JSON Schema describes it."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import AfterValidator, BeforeValidator, GetJsonSchemaHandler, WithJsonSchema
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from shipway.errors import unknown_word
from shipway.pipeline import baselines, commands
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.configurations import CONFIGURATIONS
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.rule_ids import RULE_IDS, TRIALS
from shipway.pipeline.versions import NUGET_VERSION
from shipway.pipeline.wheel_variants import LABEL

BUILDER_NAMES = ("auto", "cibuildwheel", "host", "cross")


def choose(what: str, word: str, options: Iterable[str]) -> str:
    """Return the option that equals `word` in any letter case. Raise ValueError, with a suggestion, if none does."""
    by_folded = {option.casefold(): option for option in options}
    if (found := by_folded.get(word.strip().casefold())) is None:
        raise ValueError(unknown_word(what, word, by_folded.values()))
    return found


class _Word:
    """A pydantic annotation that accepts one of a fixed set of words, in any letter case."""

    def __init__(self, what: str, options: Iterable[str]) -> None:
        self.what = what
        self.options = tuple(options)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        validator = AfterValidator(lambda word: choose(self.what, word, self.options))
        return validator.__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        any_case = ("".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in word) for word in self.options)
        return {"anyOf": [{"enum": list(self.options)}, {"type": "string", "pattern": f"^({'|'.join(any_case)})$"}]}


class _OrLoneValue:
    """A pydantic annotation that lets the JSON Schema accept a single value in place of a list."""

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        array = handler(schema)
        return {"anyOf": [array, array["items"]]}


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    """Return a validator that strips text and requires it to match `pattern`. `expected` describes that in errors."""

    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(f'"{text}" is not {expected}')
        return text.strip()

    return validate


def _not_blank(text: str) -> str:
    """Return text stripped. Raise ValueError if nothing is left."""
    if not text.strip():
        raise ValueError("this cannot be blank")
    return text.strip()


def _requirement(text: str) -> str:
    """Return a requirement stripped. Raise ValueError if it is invalid, though {version} is allowed in it."""
    try:
        Requirement(text.replace("{version}", "1"))
    except InvalidRequirement as error:
        raise ValueError(f'"{text}" is not a valid requirement: {str(error).splitlines()[0]}') from error
    return text.strip()


def without_credentials(text: str) -> str:
    """Return an address stripped. Raise ValueError if it is blank, or is a URL with a user name or password."""
    if "://" in text and "@" in urlsplit(text).netloc:
        raise ValueError("an address cannot hold credentials. They come from the environment")
    return _not_blank(text)


def _words(command: Any) -> Any:
    return commands.words_of(command) if isinstance(command, str) else command


def _not_empty_command(words: tuple[str, ...]) -> tuple[str, ...]:
    if not words:
        raise ValueError("the command is empty")
    return words


def share_of(percentage: str) -> float:
    """Return a percentage such as "5%" as a share of 1. Raise ValueError for any other text."""
    return float(_matching(r"\d{1,3}(\.\d+)? ?%", 'a percentage such as "5%"')(percentage)[:-1]) / 100


T = TypeVar("T")
_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})

Many = Annotated[
    tuple[T, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]), _OrLoneValue()
]
"""A list setting, for which a single value stands for a list of one."""
Scalar = Annotated[str, _SCALAR]
Text = Annotated[str, AfterValidator(_not_blank)]
Pattern = Annotated[str, AfterValidator(_not_blank), _SCALAR]
RelativePath = Annotated[Text, AfterValidator(lambda text: text.replace("\\", "/"))]
InnerPath = Annotated[
    RelativePath, AfterValidator(_matching(r"(?!/|\w:|(.*/)?\.\.(/|$)).*", "a path inside the project"))
]
Address = Annotated[str, AfterValidator(without_credentials)]
Dependency = Annotated[str, AfterValidator(_requirement)]
DependencyOrFile = Annotated[str, AfterValidator(lambda text: text if text.startswith("-r ") else _requirement(text))]
Command = Annotated[tuple[Scalar, ...], BeforeValidator(_words), AfterValidator(_not_empty_command), _OrLoneValue()]
ConfigurationName = Annotated[str, _Word("configuration", CONFIGURATIONS)]
PlatformName = Annotated[str, _Word("platform", PLATFORMS)]
AcceleratorName = Annotated[str, _Word("accelerator", ("none", *ACCELERATORS))]
BuilderName = Annotated[str, _Word("builder", BUILDER_NAMES)]
AbiName = Annotated[
    str, _Word("abi", ("auto", "cpython", "abi3", "none", "pure", *(f"cp3{minor}-abi3" for minor in range(9, 21))))
]
SymbolsPlace = Annotated[str, _Word("place for symbols", ("beside", "inside"))]
RegressionPolicy = Annotated[str, _Word("policy", ("ignore", "warn", "refuse"))]
Baseline = Annotated[str, AfterValidator(baselines.parse)]
CompilerCache = Annotated[str, _Word("compiler cache", ("ccache", "sccache", "none"))]
LocalLabel = Annotated[
    str, AfterValidator(_matching(r"(?i)[a-z][a-z0-9]*(\.[a-z0-9]+)*", "a local label such as cu129"))
]
VariantLabel = Annotated[
    str, AfterValidator(_matching(LABEL, 'a label: use at most 16 lower-case letters, digits, "_" and "."'))
]
JobName = Annotated[
    str, _Word("job", ("all", "plan", "build", "nuget", "dotnet", "gpu", "collect", "publish", "repository"))
]
ReleaseEvent = Annotated[str, _Word("event", ("tag", "github-release", "manual"))]
TrialName = Annotated[str, _Word("trial", TRIALS)]
RuleId = Annotated[str, _Word("rule", RULE_IDS)]
PythonVersion = Annotated[
    str,
    AfterValidator(
        _matching(
            r"(pypy|graalpy)?3\.([89]|[1-9]\d)|3\.(1[3-9]|[2-9]\d)t",
            'a Python version such as "3.11", "3.14t" or "pypy3.11"',
        )
    ),
    WithJsonSchema({"type": ["string", "number"], "pattern": r"^(pypy|graalpy)?3\.\d+t?$"}),
]
VariantName = Annotated[
    str, AfterValidator(_matching(r"[0-9a-z][0-9a-z_.]*", 'a variant name: use lower case, digits, "_" and "."'))
]
VariableName = Annotated[str, AfterValidator(_matching(r"[A-Za-z_]\w*", "the name of an environment variable"))]
CMakeName = Annotated[str, AfterValidator(_matching(r"\w[\w./+-]*(:[A-Z]+)?", "a CMake variable (leave out -D)"))]
NuGetId = Annotated[str, AfterValidator(_matching(r"\w+([.-]\w+)*", "a NuGet package id"))]
NuGetVersion = Annotated[str, AfterValidator(_matching(NUGET_VERSION, 'a NuGet version such as "1.2.0-rc.1"')), _SCALAR]
NuGetVersionOrTag = Annotated[
    str, AfterValidator(_matching(f"tag|{NUGET_VERSION}", 'a NuGet version such as "1.2.0-rc.1", or "tag"')), _SCALAR
]
RUNTIME_ID = (
    r"(win|linux(-musl|-bionic)?|osx|freebsd|android|(ios|tvos)(simulator)?|maccatalyst|browser|wasi)"
    r"(-(x64|x86|arm|arm64|armel|armv6|ppc64le|s390x|riscv64|loongarch64|wasm))?"
)
RuntimeId = Annotated[
    str, AfterValidator(_matching(RUNTIME_ID, 'a runtime id such as "linux-x64", "win-arm64" or "android-arm64"'))
]
NuGetLayout = Annotated[str, _Word("layout", ("separate", "single"))]
RuntimeFolder = Annotated[
    InnerPath, AfterValidator(_matching(r"([\w./-]|\{runtime\})+", 'a folder such as "runtimes/{runtime}"'))
]
FolderName = Annotated[str, AfterValidator(_matching(r"\w[\w.-]*", "the name of one folder"))]
PropertyName = Annotated[str, AfterValidator(_matching(r"[A-Za-z_][\w-]*", "an MSBuild property (leave out -p:)"))]
Schedule = Annotated[str, AfterValidator(_matching(r"[\w*/,-]+( +[\w*/,-]+){4}", 'a schedule such as "0 3 * * *"'))]
ProjectName = Annotated[
    str,
    AfterValidator(_matching(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", "a package's name")),
    AfterValidator(canonicalize_name),
]
PinnedVersion = Annotated[
    str,
    AfterValidator(
        _matching(r"\d+(\.\d+)*(\.\*|(\.?(a|b|rc|dev|post)\d+)*(\+[\w.]+)?)", 'a version such as "2.13" or "2.13.1"')
    ),
    _SCALAR,
]
CudaVersion = Annotated[str, AfterValidator(_matching(r"\d+\.\d+(\.\d+)?", 'a CUDA version such as "12.9"')), _SCALAR]
