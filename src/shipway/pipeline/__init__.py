"""Read YAML, validate it, and expand it into a plan. Nothing here starts a process."""
