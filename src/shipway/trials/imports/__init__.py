"""Import everything in an installed wheel, and find out why an import fails."""
