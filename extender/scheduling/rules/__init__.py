"""The rules that belong to no feature."""
