"""Writes what scale_up and scale_down decide."""
