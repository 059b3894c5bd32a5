"""What every layer shares: plans, types, keys, rows, folds, counters, outcomes and errors."""
