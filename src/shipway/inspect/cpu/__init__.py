"""Find which instruction set extensions a binary needs, and whether loading it changes the floating-point mode."""
