"""What a snapshot's cluster costs, and what each of our features would save on it."""
