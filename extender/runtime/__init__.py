"""What controllers run on: informers, leadership, the write queue and events."""
