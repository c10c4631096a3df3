"""Utilities that know nothing of Kubernetes."""
