"""How many pods each node has IPs for. Each source is one file; `detection.py` picks, and `limits.py` applies."""
