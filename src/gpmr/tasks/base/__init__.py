"""What every phase uses: the task's context, running a user's function, and storing blocks."""
