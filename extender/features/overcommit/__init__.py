"""Batch overcommit: what services request and do not use is offered to pods that can give it back."""
