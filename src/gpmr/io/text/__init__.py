"""Text input: encodings, lines, JSON Lines and whole files."""
