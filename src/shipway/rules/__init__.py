"""Facts, and the pipeline if there is one, to findings. One rule a file, named as its id. Rules never print."""

from importlib import import_module
from typing import TYPE_CHECKING

from shipway.rule_ids import RULE_IDS

if TYPE_CHECKING:
    from shipway.rules.rule import Rule


def all_rules() -> "dict[str, Rule]":
    return {rule_id: import_module(f"{__name__}.{rule_id.replace('-', '_')}").RULE for rule_id in RULE_IDS}
