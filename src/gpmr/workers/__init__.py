"""Workers, which run the scheduler's tasks, and the pools that hold them: local or on Ray."""
