"""Finds everything that a job's functions read, and reproduces it in worker processes."""
