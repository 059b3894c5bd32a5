"""Benchmarks of gpmr against its peers and against floors.

Run `python -m benchmarks --help` in the repository's root. `benchmarks.cluster` times several
workers, `benchmarks.scaling` simulates many GPUs, and `benchmarks.chart` draws saved results.
"""
