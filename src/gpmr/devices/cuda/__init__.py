"""The CUDA device: its memory, its streams, and transfers to and from the host."""
