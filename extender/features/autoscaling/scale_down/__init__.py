"""Which nodes an autoscaler must keep."""
