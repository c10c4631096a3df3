"""No pod goes to a node that has no IP for it."""
