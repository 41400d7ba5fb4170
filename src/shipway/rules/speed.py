from collections.abc import Iterator

from shipway.rules.rule import Context, Finding, Rule
from shipway.rules.trial import findings_of
from shipway.rules.trial_results import SPEED

FIXES = {
    "slower": "compare the two builds' flags, profiles and libraries. If the cost is meant, waive this for the version",
    "a failing benchmark": "make the benchmark run with the new package",
}


def check(context: Context) -> Iterator[Finding]:
    return (finding for result in context.trials if result.trial == SPEED for finding in findings_of(result))


RULE = Rule(
    "a benchmark takes longer than on the previous release, by more than its tolerance",
    """Optimized code can still be slow, as when a profile did not take or vector code was left out. The speed trial
    runs your benchmarks on both releases in turns. It is an error only if the whole confidence interval lies beyond
    the tolerance, and a warning if noise leaves the answer open. A waiver's symbol is the benchmark's command, or the
    name of a case.""",
    FIXES,
    check,
)
