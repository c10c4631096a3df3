"""Pods go where their Fluid datasets are cached."""
