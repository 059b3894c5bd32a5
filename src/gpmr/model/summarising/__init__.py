"""The compiled parts of the steps that summarise a key's values in parallel."""
