"""The libraries that hash, pack and encode bytes, in a module for each."""
