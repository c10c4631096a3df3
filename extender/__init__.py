"""A kube-scheduler extender for free IPs, real load, cached data and ordered node pools."""
