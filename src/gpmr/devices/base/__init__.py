"""The interface of a device, and launching a kernel on a chunk."""
