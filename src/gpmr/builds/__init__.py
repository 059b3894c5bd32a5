"""Compiles C++ source into loadable code for the CPU or a GPU, and caches the results on disk."""
