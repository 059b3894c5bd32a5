"""Where a compiled or interpreted function runs: `cuda`, `cpu` and `python`.

All three implement the interface in `base`, and none imports another. `table` and `emit` drive a
compiled function on either compiled device, and `memory` holds and sorts their arrays.
"""
