"""The DaemonSet's program. It must stay small, so it imports nothing of the cluster model."""
