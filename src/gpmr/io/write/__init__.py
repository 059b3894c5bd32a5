"""Output: the file formats, and writing a file or folder atomically."""
