"""`str` and `bytes` in compiled code."""
