"""Carries out the moves that features propose."""
