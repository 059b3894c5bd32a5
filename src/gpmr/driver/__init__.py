"""The driver: carries out a run's steps, directly on one device or as tasks for workers."""
