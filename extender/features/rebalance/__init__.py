"""Chooses the pods that relieve a hot node, or return to an earlier unit."""
