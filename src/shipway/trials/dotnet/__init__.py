"""Restore NuGet packages into programs, as a user would, and judge what those report."""
