"""NumPy's functions and methods. The arrays that they work on are in compiler/ops/arrays.py."""
