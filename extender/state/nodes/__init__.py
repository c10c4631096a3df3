"""Nodes, as rows of columns."""
