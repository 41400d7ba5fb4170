"""Carry a cell's configuration into its build backend."""
