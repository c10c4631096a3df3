"""Shadow mode: judges the bindings of other schedulers, follows what comes of them, and writes nothing."""
