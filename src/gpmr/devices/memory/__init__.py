"""Arrays and blocks in host or device memory: allocating, copying, converting and sorting."""
