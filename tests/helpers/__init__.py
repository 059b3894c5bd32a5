"""Code that several test modules share: references, sample jobs and servers."""
