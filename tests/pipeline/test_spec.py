"""The BuildSpec is all that a build reads, and its key covers all of it."""

import dataclasses
from pathlib import Path

import pytest
from pydantic import BaseModel

import shipway
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.spec import Container, Toolchain
from shipway.pipeline.specifying import specify, with_toolchain
from support import pipeline

pytestmark = pytest.mark.quick
USUAL = {"python": "'3.12'", "platforms": "linux-x86_64", "before": "make"}


def spec_for(folder, configuration="Release", **settings):
    text = "".join(f"{name}: {value}\n" for name, value in (USUAL | settings).items())
    plan = shipway.plan(pipeline(folder, text, configuration))
    return specify(plan.release, plan.cells[0])


def changes(value, path="spec"):
    """Yield the path of each field at any depth, with a copy of the whole value in which only that field differs."""
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            for where, new in changes(getattr(value, field.name), f"{path}.{field.name}"):
                yield where, dataclasses.replace(value, **{field.name: new})
    elif isinstance(value, BaseModel):
        for name in type(value).model_fields:
            for where, new in changes(getattr(value, name), f"{path}.{name}"):
                yield where, value.model_copy(update={name: new})
    elif isinstance(value, dict):
        yield path, value | {"another": "entry"}
        for key, inner in value.items():
            yield from ((where, value | {key: new}) for where, new in changes(inner, f"{path}[{key}]"))
    elif isinstance(value, tuple | list):
        yield path, type(value)([*value, "another"])
    elif isinstance(value, bool):
        yield path, not value
    else:
        yield path, value / "another" if isinstance(value, Path) else f"{value} and another"


def test_changing_any_field_at_any_depth_changes_the_key(tmp_path):
    toolchain = Toolchain(python=Interpreter("python", "3.12", "3.12.1"), container=Container("image"))
    spec = with_toolchain(spec_for(tmp_path), toolchain)
    keys = {where: changed.key for where, changed in changes(spec) if ".caching." not in where}
    assert {"spec.steps.commands", "spec.toolchain.container.image", "spec.release.settings.external"} < keys.keys()
    assert len({spec.key, *keys.values()}) == len(keys) + 1
    # A compiler cache changes no bytes, and its folder is another in every run.
    assert {changed.key for where, changed in changes(spec) if ".caching." in where} == {spec.key}
    assert spec.key == with_toolchain(spec_for(tmp_path), toolchain).key


REBUILD = {
    "configuration": "MinSizeRel",
    "cmake": "{A: 1}",
    "environment": "{A: 1}",
    "config-settings": "{a: 1}",
    "python": "'3.13'",
    "abi": "abi3",
    "platforms": "linux-aarch64",
    "builder": "cross",
    "variants": "{cpu: {dependencies: six}}",
    "overrides": "{image: own}",
    "before": "make all",
    "compiler-cache": "ccache",
    "pass-secrets": "SOME_TOKEN",
    "symbols": "inside",
    "external": "libfoo*",
    "sign": "{packages: 'sign {file}'}",
    "name": "demo",
    "build-from": "generated",
    "version-file": "VERSION",
    "pgo": "train",
    "lto": "true",
}
REBUILD_NOTHING = {
    "schema": "1",
    "project": ".",
    "exclude": "{platform: macos-arm64}",
    "baseline": "x86-64-v3",
    "sdist": "false",
    "prove-sdist": "false",
    "smoke": "{run: pytest}",
    "benchmarks": "bench",
    "trials": "[clean]",
    "exports": "{library: a, symbols: b}",
    "waivers": "{rule: symbols, reason: a}",
    "publish": "{pypi: {repository: pypi}}",
    "ci": "{timeout: 5}",
}


def test_a_setting_changes_a_wheels_key_only_if_it_can_reach_the_wheel(tmp_path):
    (tmp_path / "VERSION").write_text("1.0")
    assert {*REBUILD, *REBUILD_NOTHING, "dotnet"} == {field.alias for field in Settings.model_fields.values()}
    usual = spec_for(tmp_path).key
    changed = {
        name for name, value in (REBUILD | REBUILD_NOTHING).items() if spec_for(tmp_path, **{name: value}).key != usual
    }
    assert changed == set(REBUILD)


def test_cells_share_their_steps_unless_the_steps_would_see_a_difference(tmp_path):
    usual = spec_for(tmp_path).steps
    for alike in ({"python": "'3.13'"}, {"variants": "{other: {name: other}}"}, {"config-settings": "{a: 1}"}):
        assert spec_for(tmp_path, **alike).steps == usual
    for different in ({"environment": "{A: 1}"}, {"platforms": "linux-aarch64"}, {"overrides": "{image: own}"}):
        assert spec_for(tmp_path, **different).steps != usual
