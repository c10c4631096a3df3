"""Benchmarks. Each figure is measured beside its baseline, in one run, on loopback."""
