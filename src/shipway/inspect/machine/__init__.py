"""Judge from machine code alone whether a compiler optimized it."""
