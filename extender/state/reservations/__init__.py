"""Room held for the pods that are on their way to a node."""
