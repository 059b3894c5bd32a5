"""What runs the scheduler's tasks."""
