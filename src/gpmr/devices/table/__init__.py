"""Running a compiled function whose pairs are folded into a hash table."""
