"""`extender recommend`: the requests that would suit each workload, and what they would save."""
