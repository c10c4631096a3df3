"""Tools that only read a cluster: `explain` and `snapshot`."""
