"""The scorers that belong to no feature."""
