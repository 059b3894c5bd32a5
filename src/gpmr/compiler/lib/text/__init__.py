"""The libraries that normalize and parse text, in a module or folder for each."""
