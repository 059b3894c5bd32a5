"""The built-ins and library functions that compile, in a module or folder for each library."""
