"""Which stand-ins to ask for, and which nodes to taint."""
