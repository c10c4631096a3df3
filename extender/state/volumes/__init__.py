"""PVCs, and where volumes can be made."""
