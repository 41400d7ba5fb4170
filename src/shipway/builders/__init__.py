"""Run a build backend for a cell: on this machine, under cibuildwheel, or with a cross compiler."""
