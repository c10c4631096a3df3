"""The figures, for a person."""
