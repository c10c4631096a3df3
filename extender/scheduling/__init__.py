"""The one evaluation, and all that is read off it. It does no I/O."""
