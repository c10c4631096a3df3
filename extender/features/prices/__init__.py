"""What each node costs, and how much of that is idle."""
