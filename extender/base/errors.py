"""It stands alone, so that the agent need not load the readers of files."""


class InputError(Exception):
    """Something the user supplied cannot be used. The message says where, and what was expected."""
