"""Compiles the methods, operators and formatting of `str` and `bytes`.

Both are a C++ `Text`: a view of bytes, which for a str are UTF-8. Slicing and stripping copy
nothing, and a new string is built in the record's scratch space.
"""
