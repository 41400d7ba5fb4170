"""Write a first pipeline for an existing project."""
