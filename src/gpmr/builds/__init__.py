"""From C++ text to code that can be loaded, and the cache that keeps it."""
