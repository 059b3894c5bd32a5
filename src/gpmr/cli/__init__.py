"""The `gpmr` command: arguments and printing. The jobs that it runs are in `gpmr.apps`.

`main` is the entry point and `commands` has a module for each command. The other modules hold what
commands share: options, the engine, printing, and opening each kind of input.
"""
