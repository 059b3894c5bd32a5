"""C++ headers. Those at the top serve every device; `cpu/` and `cuda/` serve one each."""
