"""Chooses which pods to move, and where to. It has no I/O: a controller or the simulator evicts them."""
