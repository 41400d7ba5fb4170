"""The trial `fips`: a wheel that bundles OpenSSL imports on a machine that is in FIPS mode."""

import re
from dataclasses import replace

from shipway.rules.trial_results import Observation
from shipway.trials import clean, native_code
from shipway.trials.bench import Bench, Trial
from shipway.trials.imports.importing import import_all
from shipway.trials.imports.probing import Conditions
from shipway.trials.subject import Subject

_FIPS = Conditions("in FIPS mode", {"OPENSSL_FORCE_FIPS_MODE": "1"}, are_promised=False)
_FIX = (
    "bundle an OpenSSL that is built from its own sources. A distribution's copy fails its self-test once it is edited"
)


def _parts(subject: Subject) -> list[Subject]:
    has_openssl = any(re.search(r"(^|/)libcrypto\b[^/]*\.so", member) for member in subject.package.members)
    return [subject] * (subject.package.kind == "wheel" and has_openssl)


def _run(bench: Bench) -> list[Observation]:
    environment = clean.working_environment(bench)
    found = import_all(bench, environment, native_code.steps_in(bench, environment), _FIPS).found
    return [replace(seen, severity="warning", fix=_FIX) if seen.severity == "error" else seen for seen in found]


TRIAL = Trial(_run, _parts, fails_on="warning")
