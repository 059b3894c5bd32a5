"""Files as bytes: local and remote paths, compression, prefetching and spill files."""
