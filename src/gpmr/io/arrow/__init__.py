"""Arrow input: schemas, record batches, and what all columnar sources share."""
