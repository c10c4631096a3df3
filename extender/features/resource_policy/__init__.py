"""A policy's status, and the order in which its pods are scaled in."""
