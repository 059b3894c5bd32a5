"""What ties a function to its job: emitted pairs, folds, keys and captured variables."""
