"""Everything that writes to the cluster in the background. It runs only on a leader with current caches."""
