"""The evaluation: where a pod may go, and where it should. No I/O; the time is always an argument."""
