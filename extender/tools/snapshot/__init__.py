"""A live cluster, saved as a file."""
