"""What a worker does with a job's tasks."""
