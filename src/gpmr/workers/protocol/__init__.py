"""What a worker can be asked to do, when a job is spread over several."""
