"""Pods, as small records."""
