"""A run on several workers or with a checkpoint, in which each step is cut into tasks."""
