from collections.abc import Iterator

from shipway.rules.rule import Context, Finding, Rule

FIXES = {"a secret": "keep it out of the package, and replace the secret if the file was ever committed or shared"}


def check(context: Context) -> Iterator[Finding]:
    for package in context.packages:
        for leak in package.artifact.leaks:
            message = f"This holds the secret from {leak.secret}."
            yield package.finding("error", leak.path, message, FIXES["a secret"], symbol=leak.secret, merges=True)


RULE = Rule(
    "a package holds the value of a secret",
    """A published file cannot be taken back. shipway searches for the credentials that it knows from its environment,
    the pipeline and the destinations' settings, so `publish` also finds those that the build never saw. A value of
    under 8 characters, a plain word or a short number is not searched for. A waiver's `symbol` is the variable's
    name.""",
    FIXES,
    check,
)
