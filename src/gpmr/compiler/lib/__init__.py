"""The built-ins and library functions that compile, in a module or folder for each library.

core/registry.py says how to add a function, and loader.py when a module here is imported.
"""
