"""One module for each command: `NAME.py` defines the Click command `NAME`.

To add a command, write its module here and put its name in the list in `cli/main.py`.
"""
