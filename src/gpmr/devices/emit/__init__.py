"""Running a compiled function whose pairs are written out in input order."""
