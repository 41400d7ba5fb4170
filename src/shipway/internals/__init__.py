"""The only modules that use the internals of cibuildwheel and twine, which can change with any minor version."""
