"""What each CNI says of a node, and which of them a node has."""
