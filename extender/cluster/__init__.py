"""What we know of the cluster, updated in place per event. No I/O, and no clock of its own."""
