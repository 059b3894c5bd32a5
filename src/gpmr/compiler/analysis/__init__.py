"""Questions about a function's source that are answered without generating code."""
