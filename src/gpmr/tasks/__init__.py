"""What one worker does for a step: mapping, the shuffle, reducing, scans and the raw level."""
