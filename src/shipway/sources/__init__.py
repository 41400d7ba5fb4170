"""The project's sources: which files they are, and a copy of them for each cell."""
