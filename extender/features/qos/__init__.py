"""CPU Burst, and CPU and memory QoS. The agent does the work on each node, and the extender tells pods' owners."""
