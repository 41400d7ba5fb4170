"""The first stage: build the cells into an output folder, or merge what several machines have built."""
