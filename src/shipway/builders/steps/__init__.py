"""The steps before the backend: one runner for this machine and for containers, and how cells share its results."""
