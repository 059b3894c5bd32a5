"""gpmr's tests, in folders that mirror `src/gpmr`.

The folders are packages, so that `tests.io` cannot shadow `io`, and so that a worker process can
import a test's functions by name.
"""
