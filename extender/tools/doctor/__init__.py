"""`extender doctor`: what is detected in a cluster and why, what is missing, and the command that fixes it."""
