"""Built-ins and methods of containers that are compiled from Python, like any helper.

CPython never runs them. Each must take its items, and fail, at the same moments as the function
that it stands for. A generator runs nothing until its first item is asked for, so what CPython does
at the call, such as iter() of the argument, stands in a plain function that returns the generator.
"""
