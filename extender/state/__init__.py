"""The model of the cluster, which informers keep current. It does no I/O."""
