"""C++ headers. `cpu/` and `cuda/` serve one device each, and the other folders serve both."""
