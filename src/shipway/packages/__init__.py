"""One module or folder for each kind of package, and the edits that shipway makes to binaries."""
