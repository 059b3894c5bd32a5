"""A job's functions with everything that they read: finding it, and reproducing it in a worker."""
