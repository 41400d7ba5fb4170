"""Secrets that were typed into a pipeline. A build uses them, and nothing that is shown or stored has them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from shipway import secrets
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.placeholders import SECRET

Steps = tuple[str | int, ...]

_TABLES = ("environment", "cmake", "config-settings", "properties", "env", "with")
_COMMANDS = ("run", "arguments", "binaries", "packages")
_ADVICE = {
    "sign": 'Write {secret-file:NAME} for a file that holds the variable NAME, or list NAME under "ci.secrets"',
    "publish": "Give the whole address in TWINE_REPOSITORY_URL, SHIPWAY_INDEX_URL or SHIPWAY_NUGET_SOURCE",
    "ci": 'A workflow would hold it too. Write {secret:NAME} under "env" or "with", for a secret of the CI service',
}
_USUAL_ADVICE = "Set it in the environment in which shipway runs"


class TypedSecret(NamedTuple):
    steps: Steps
    """The keys and indexes that lead to the setting that holds it."""
    values: tuple[str, ...]
    shown: str
    """The setting's text with the secret hidden."""

    @property
    def warning(self) -> str:
        advice = _ADVICE.get(str(self.steps[0]), _USUAL_ADVICE)
        return f"this looks like a secret. shipway hides it, but the pipeline file does not. {advice}"


def typed_secrets(settings: Settings) -> list[TypedSecret]:
    return list(_secrets_in(settings.model_dump(exclude_defaults=True), ()))


def _secrets_in(data: Any, steps: Steps) -> Iterator[TypedSecret]:
    """Yield the secrets in a part of the dumped settings, recursively. `steps` is the path of keys to that part."""
    if isinstance(data, dict):
        for key, child in data.items():
            yield from _secrets_in(child, (*steps, key))
    elif isinstance(data, tuple) and steps[-1] in _COMMANDS:
        passwords = dict(secrets.in_command(data))
        for position, (word, shown) in enumerate(zip(data, secrets.hide_in_command(data), strict=True)):
            if shown != word:
                values = (passwords.get(position, ""), *secrets.in_addresses(word))
                yield TypedSecret((*steps, position), values, shown)
    elif isinstance(data, tuple):
        for position, child in enumerate(data):
            yield from _secrets_in(child, (*steps, position))
    elif isinstance(data, str):
        yield from _secrets_in_text(data, steps)


def _secrets_in_text(text: str, steps: Steps) -> Iterator[TypedSecret]:
    """Yield the secret in one string setting, if it has one: its whole value, a URL's password or an option's."""
    if steps[0] == "ci" and SECRET.search(text):
        # This names a secret, and does not hold one.
        return
    in_table = len(steps) > 1 and steps[-2] in _TABLES
    if in_table and secrets.is_secret_setting(str(steps[-1]), text):
        yield TypedSecret(steps, (text,), secrets.HIDDEN)
        return
    values = list(secrets.in_addresses(text))
    shown = secrets.hide_in_addresses(text)
    if in_table:
        # A value such as that of CMAKE_ARGS can hold further settings.
        values += [value for _, value in secrets.in_command(shown.split(" "))]
        shown = " ".join(secrets.hide_in_command(shown.split(" ")))
    if shown != text:
        yield TypedSecret(steps, tuple(values), shown)


def without_secrets(settings: Settings) -> Settings:
    if not (found := typed_secrets(settings)):
        return settings
    data = settings.model_dump(mode="json")
    for secret in found:
        holder: Any = data
        for step in secret.steps[:-1]:
            holder = holder[step]
        holder[secret.steps[-1]] = secret.shown
    return Settings.model_validate(data)
