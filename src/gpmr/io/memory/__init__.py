"""Input that needs no parsing: Python objects, arrays, binary records and cached chunks."""
