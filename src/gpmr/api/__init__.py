"""The public classes and readers, and the checks of their arguments. Import them from `gpmr`."""
