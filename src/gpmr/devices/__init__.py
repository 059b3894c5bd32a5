"""Where a mapper runs: `cuda`, `cpu` and `python`, behind the interface in `base`."""
