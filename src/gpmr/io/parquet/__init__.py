"""Parquet input: footers, row groups and the pages that a device decodes."""
