"""A run's outcome: its pairs as objects, tables and rows to write, and its report and page."""
