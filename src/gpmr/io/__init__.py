"""Input and output: file systems, a source for each input format, and the writers."""
