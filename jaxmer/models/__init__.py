"""Pure functions of arrays, with no I/O."""
