"""The commands, and the wiring of a running replica."""
