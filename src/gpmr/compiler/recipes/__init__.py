"""Built-ins and methods of containers that are compiled from Python, like any helper.

CPython never runs them.
"""
