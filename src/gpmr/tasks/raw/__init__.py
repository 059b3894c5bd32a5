"""The raw level: `map_chunks` and `reduce_chunks`, whose functions take whole arrays."""
