"""What every layer shares: plans, types, keys, folds, counters, reports and errors."""
