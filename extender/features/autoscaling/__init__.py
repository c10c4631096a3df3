"""Steers Cluster Autoscaler and Karpenter, which call no extender."""
