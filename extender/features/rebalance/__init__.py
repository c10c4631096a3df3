"""Chooses the running pods to move: off a hot node, back to an earlier unit, to empty a node, or for a drain."""
