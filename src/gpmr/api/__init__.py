"""The public classes. Import them from `gpmr`."""
