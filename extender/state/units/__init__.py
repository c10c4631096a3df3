"""ResourcePolicies, and the pods in their units."""
