"""Use a package as a stranger would: install it, import all of it, and build it from its sdist."""
