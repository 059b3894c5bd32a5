"""The arguments that a compiled function gets from each layout of records."""
