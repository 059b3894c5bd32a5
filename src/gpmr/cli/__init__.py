"""The `gpmr` command: arguments and printing only."""
