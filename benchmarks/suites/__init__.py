"""The groups of jobs that `python -m benchmarks` runs."""
