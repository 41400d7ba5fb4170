"""The only modules that use the internals of other packages, which can change with any version."""
