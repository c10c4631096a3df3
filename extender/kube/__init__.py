"""Kubernetes itself: the objects we read, their value formats, and the API client."""
