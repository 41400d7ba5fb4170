"""Resolve a cell's BuildSpec, and execute it: on this machine, under cibuildwheel, or with a cross compiler."""
