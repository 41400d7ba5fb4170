"""The text of `shipway explain` and of the docs' rules page, which is made from the rules' own text."""

import textwrap

from shipway.errors import UsageError, unknown_word
from shipway.rules import all_rules

_WIDTH = 100


def tidy(text: str) -> str:
    return " ".join(text.split())


def explain(rule_id: str) -> str:
    """Return a Markdown section that says when a rule fails, why that matters, and how to fix it."""
    rules = all_rules()
    if (rule := rules.get(rule_id)) is None:
        raise UsageError(unknown_word("rule", rule_id, rules))
    paragraphs = [textwrap.fill(text, _WIDTH) for text in (f"Fails when {rule.summary}.", tidy(rule.why))]
    fixes = (textwrap.fill(f"- {case}: {fix}.", _WIDTH, subsequent_indent="  ") for case, fix in rule.fixes.items())
    return "\n\n".join([f"## {rule_id}", *paragraphs, "How to fix it:", "\n".join(fixes)]) + "\n"


def rules_page() -> str:
    introduction = (
        "# Rules\n\n`shipway explain RULE` prints the same text, and `shipway explain --all` writes this page.\n"
        "Without a pipeline, only what the package itself proves wrong is an error.\n"
    )
    return "\n".join([introduction, *map(explain, all_rules())])
