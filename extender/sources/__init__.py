"""Everything that feeds the cluster model: informers, load pollers and manifest files."""
