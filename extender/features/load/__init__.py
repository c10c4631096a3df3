"""Nodes are ranked by what they really use."""
