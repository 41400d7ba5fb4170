"""The only modules that use the internals of capstone, cibuildwheel and twine, which can change with any version."""
