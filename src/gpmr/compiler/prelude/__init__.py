"""The prelude: built-ins and container methods that are written in Python.

They are compiled like any of the user's helpers, and CPython never runs them. So they must stay
inside the compiled subset. Most of their `isinstance` tests are decided while compiling.

Each must consume its items, and fail, at the same moments as the function that it stands for. A
generator runs nothing until its first item is asked for, so what CPython does at the call, such as
`iter()` of the argument, goes in a plain function that returns the generator.

The names of these functions and of their parameters can appear in messages to the user.
"""
