"""From a Python function to C++.

The compiler walks the function's syntax tree with types in place of values, and writes C++ as it
goes. Helpers and generators are inlined. program.py is the entry point.
"""
