"""Support for `benchmarks.cluster` and `benchmarks.scaling`, which time several workers."""
