"""What nodes and pods really use."""
