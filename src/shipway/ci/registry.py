"""The CI services."""

from shipway.ci.azure import Azure
from shipway.ci.github import GitHub
from shipway.ci.provider import Provider

CI_PROVIDERS: dict[str, Provider] = {"github": GitHub(), "azure": Azure()}
