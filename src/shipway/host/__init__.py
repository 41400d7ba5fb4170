"""This machine: its processes, environment, tools, virtual environments, locks and cache folder."""
