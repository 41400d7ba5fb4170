"""The parts of a publication, in their order. In CI they run in jobs with different rights."""

from enum import StrEnum


class Part(StrEnum):
    UPLOADS = "uploads"
    STATIC_INDEXES = "static-indexes"
    GITHUB_RELEASE = "github-release"
