"""The rules, which turn the facts about packages, and the pipeline if there is one, into findings.

Each rule has a file that is named after its id. Rules never print.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING

from shipway.pipeline.rule_ids import RULE_IDS

if TYPE_CHECKING:
    from shipway.rules.rule import Rule


def all_rules(rule_ids: Iterable[str] = RULE_IDS) -> "dict[str, Rule]":
    return {rule_id: import_module(f"{__name__}.{rule_id.replace('-', '_')}").RULE for rule_id in rule_ids}
