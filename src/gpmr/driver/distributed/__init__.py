"""Distributed runs: steps cut into phases of tasks, for several workers or for a checkpoint."""
