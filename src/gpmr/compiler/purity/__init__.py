"""The purity check: finds whether a job's functions change state outside themselves.

`verdict.py` is the entry point and states the policy. The rest is an alias analysis, which
`mutations.py` describes.
"""
